"""`grad` and `vmap`, from graph to graph."""
