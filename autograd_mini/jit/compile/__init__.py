"""From a program to machine code.

The passes are `simplifying`, `fusion`, `planning` and `delivery`. They give `steps` on `buffers`. `native` compiles
the `kernels` among those, and `driver` calls them, on one thread or on several.
"""
