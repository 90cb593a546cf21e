"""The rules that keep a gradient from being silently wrong. `passes.py` wraps them around the core's sweep."""
