"""The lowering of each primitive, a file per family. `dispatch` finds the rule."""
