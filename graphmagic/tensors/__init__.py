"""MindSpore's graph-mode programming model."""
