"""Decide whether gradients are right, from finite differences of the loss."""
