"""Functions that are written with the primitives, and so need no rule."""
