"""The solver "lbfgs": SciPy's L-BFGS-B, on the compiled gradient of the whole data set."""

import warnings
from typing import Any

import numpy as np
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning

import autograd_mini as ag
from autograd_mini.jit.shelf import Shelf

from .arguments import Arguments
from .descent import DIVERGED
from .objective import Objective

kept = Shelf()


def _loss_and_gradient(flat: Any, x: Any, table: Any, objective: Objective) -> tuple[Any, Any]:
    params = _load(flat, objective)
    objective.model.zero_grad()
    loss = objective(objective.model(x), table)
    loss.backward()
    return loss.item(), np.concatenate([p.grad.ravel() for p in params])


def _load(flat: Any, objective: Objective) -> list[ag.Tensor]:
    params, start = objective.model.parameters(), 0
    for p in params:
        p.data = flat[start : (start := start + p.size)].reshape(p.shape).astype(p.dtype)
    return params


def minimise(given: Arguments, objective: Objective, x: Any, table: Any) -> tuple[int, float]:
    """Leave the best weights in the model. Give the number of iterations, and the last loss."""
    start = np.concatenate([p.data.ravel() for p in objective.model.parameters()], dtype=np.float64)
    compiled = ag.jit(_loss_and_gradient)

    def evaluate(flat: Any) -> tuple[float, Any]:
        loss, gradient = compiled(flat, x, table, objective)
        return float(loss), np.array(gradient, dtype=np.float64)

    def say(intermediate_result: Any) -> None:
        print(f"loss = {intermediate_result.fun:.8f}")

    options = {"maxiter": given.max_iter, "maxfun": given.max_fun, "gtol": given.tol}
    try:
        with kept.lent_to(compiled):
            callback = say if given.verbose else None
            result = minimize(evaluate, start, method="L-BFGS-B", jac=True, options=options, callback=callback)
    except FloatingPointError as error:
        _load(start, objective)
        raise ValueError(f"{DIVERGED} {error}") from None
    finally:
        objective.model.zero_grad()
    _load(result.x, objective)
    if result.status != 0:
        warnings.warn(
            f"lbfgs had not converged after {result.nit} iterations ({result.message}). Raise max_iter or max_fun, or "
            "scale the inputs.",
            ConvergenceWarning,
            stacklevel=4,
        )
    return min(int(result.nit), given.max_iter), float(result.fun)
