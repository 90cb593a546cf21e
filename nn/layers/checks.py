"""What layers check of their arguments and inputs. Each error names the layer, what it wanted and what it got."""

from typing import Any

import numpy as np

import autograd_mini as ag

from ..module import Module


def check_sizes(layer: Module, **sizes: object) -> None:
    for name, size in sizes.items():
        if not isinstance(size, int | np.integer) or isinstance(size, bool) or size < 1:
            raise ValueError(f"{type(layer).__name__} needs a whole number above 0 for {name}, not {size!r}.")


def check_batch_first(layer: Module, batch_first: bool) -> None:
    if not batch_first:
        raise ValueError(
            f"{type(layer).__name__} has no batch_first=False, since samples always come first. "
            "Swap the first two axes of the data."
        )


def fitted(layer: Module, x: Any, dtype: Any, *shapes: tuple[int | str, ...], name: str = "an input") -> Any:
    """`x` in the layer's dtype, if it has one of the shapes. A word in a shape stands for any length."""
    x = ag.asarray(x)
    for shape in shapes:
        if len(shape) == x.ndim and all(isinstance(n, str) or n == m for n, m in zip(shape, x.shape)):
            return x if x.dtype == dtype else x.astype(dtype)
    wanted = " or ".join(f"({', '.join(map(str, shape))})" for shape in shapes)
    raise ValueError(f"{type(layer).__name__} takes {name} of shape {wanted}, but was given {x.shape}.")
