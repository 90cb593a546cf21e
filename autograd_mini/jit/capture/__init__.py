"""From a Python function to a program.

`watch` and `state` find what the function can see. `recording` runs it in a `trace`, on values of the class in
`tracer`, whose operations `lowering` and `indices` write down.
"""
