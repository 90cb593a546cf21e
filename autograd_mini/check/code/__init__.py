"""Checks of code as people write it. `run` runs it, `forms` reads its results, `judge` and `repair` do as they say."""
