"""Quicker ways to what the core does. They change no result, and a reader can pass over them."""
