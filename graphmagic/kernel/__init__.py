"""The "Python (graphmagic)" kernel."""
