"""`fit`: its `loop`, the `places` where data can be and their `trainers`, its checks, and its `history`."""
