"""A grid search on a Dask cluster. The cluster here is two processes on this machine; yours may be many machines."""

import joblib
from distributed import Client, LocalCluster
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nn.estimators import DaskBackend, MLPClassifier

GRID = {"mlpclassifier__alpha": [1e-4, 1e-2, 1.0], "mlpclassifier__learning_rate_init": [0.003, 0.03]}


def local_cluster():
    # Workers are processes with one thread each: threads of one process would take turns at a compiled step.
    return LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)


def search(scoring=None):
    """It runs wherever joblib is told to run it. With a `random_state`, the scores are the same everywhere."""
    pipeline = make_pipeline(StandardScaler(), MLPClassifier((32,), tol=1e-3, random_state=0))
    return GridSearchCV(pipeline, GRID, cv=3, scoring=scoring, error_score="raise").fit(*load_digits(return_X_y=True))


def main():
    # joblib's own backend="dask" works too, but with it the search fails if a worker is lost.
    with local_cluster() as cluster, Client(cluster) as client, joblib.parallel_config(DaskBackend(client)):
        result = search()
    print(f"{result.best_score_:.1%} right with {result.best_params_}")
    return result


if __name__ == "__main__":
    main()
