"""The kernel IR, and the planner that groups its nodes into loops. Nothing here knows how code is generated."""
