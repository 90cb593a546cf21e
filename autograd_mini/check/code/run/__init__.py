"""Run other people's code many times, edited or not, and leave no trace of it."""
