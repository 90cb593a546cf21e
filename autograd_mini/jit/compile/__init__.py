"""From a program to machine code.

The passes are `fusion`, `planning` (with `layout` and `scalars`) and `delivery`. They give steps on `buffers`, and
`native` compiles the `kernels` among those.
"""
