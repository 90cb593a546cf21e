"""Look for a small edit with which every gradient is right."""
