"""What the tensor API means in a graph. `extension` hands these rules to the builder of whole calls."""
