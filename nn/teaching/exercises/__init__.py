"""Exercises in backpropagation by hand: a variant for each student, a sheet, a solution and marking."""
