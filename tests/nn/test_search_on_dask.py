"""A search on a cluster of two workers, which the tests start for themselves."""

import os
import runpy
from pathlib import Path

import joblib
import numpy as np
import pytest
from distributed import Client

from nn.estimators import DaskBackend

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "dask_search.py"))


def scores(search):
    return np.array([search.cv_results_[f"split{i}_test_score"] for i in range(search.n_splits_)])


@pytest.fixture(scope="module")
def expected():
    return scores(EXAMPLE["search"]())


@pytest.fixture(scope="module")
def client():
    with EXAMPLE["local_cluster"]() as cluster, Client(cluster) as client:
        yield client


@pytest.mark.parametrize("backend", [DaskBackend, lambda client: "dask"], ids=["ours", "joblib's"])
def test_the_scores_are_those_of_one_process(client, expected, backend):
    with joblib.parallel_config(backend=backend(client)):
        assert (scores(EXAMPLE["search"]()) == expected).all()
    assert expected.min() > 0.85


def test_an_error_on_a_worker_is_raised_here(client):
    with joblib.parallel_config(backend=DaskBackend(client)), pytest.raises(ValueError, match="invalid literal"):
        joblib.Parallel()(joblib.delayed(int)(text) for text in "12x4")


def test_a_client_is_needed():
    with pytest.raises(TypeError, match=r"Pass Client\(cluster\)"):
        DaskBackend("127.0.0.1")


def test_the_search_survives_the_loss_of_a_worker(client, expected, tmp_path):
    workers, here, marker = set(client.run(os.getpid).values()), os.getpid(), tmp_path / "killed"

    def score_or_die(estimator, x, y):
        """One worker dies in the middle of the search, with a job in hand and the data in its memory."""
        if estimator[-1].alpha == 1e-2 and os.getpid() != here:
            try:
                with marker.open("x") as file:
                    file.write(str(os.getpid()))
            except FileExistsError:
                pass
            else:
                os.kill(os.getpid(), 9)
        return estimator.score(x, y)

    with joblib.parallel_config(backend=DaskBackend(client)):
        assert (scores(EXAMPLE["search"](score_or_die)) == expected).all()
    assert int(marker.read_text()) in workers - set(client.run(os.getpid).values())
