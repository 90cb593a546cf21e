"""Writing numbers, names and formulas, for pictures and for reports.

`formulas` runs an op's own functions on `symbols`, and `printing` writes the result as text and as `latex`.
"""
