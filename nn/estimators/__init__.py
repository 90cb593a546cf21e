"""scikit-learn's two MLP estimators, trained by this library. They need the extra `sklearn`.

`arguments` lists and checks the settings, and `base` holds what `classifier` and `regressor` share. They minimise an
`objective`, with `lbfgs` or by `descent`, which takes the `solvers`' steps on `batches`. `weights` is `coefs_`.
`cluster` runs a search on Dask.
"""

try:
    import sklearn  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("nn.estimators needs scikit-learn. Run `pip install scikit-learn`.") from error

from .classifier import MLPClassifier
from .cluster import DaskBackend
from .regressor import MLPRegressor

__all__ = ["DaskBackend", "MLPClassifier", "MLPRegressor"]
