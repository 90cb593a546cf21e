"""`fit`: its `loop`, its checks of the `datasets`, and the `history` that it returns."""
