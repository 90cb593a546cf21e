"""Running compiled steps. `executable` lays out the memory, and `version` generates the Python around each call."""
