"""The shapes in which people write a backward pass. Each gives a loss and gradients for a state."""
