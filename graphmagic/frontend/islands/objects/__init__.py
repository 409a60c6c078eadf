"""The graph forms of what is done to real Python objects: containers, text, instances and random generators."""
