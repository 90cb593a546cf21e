"""Data larger than memory: its `rows`, their `checks`, `copies` on disk, the `orders` of an epoch, and a `trainer`."""
