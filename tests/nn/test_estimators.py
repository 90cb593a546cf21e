"""The estimators keep scikit-learn's contract, and give its numbers."""

import copy
import inspect
import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn import datasets, neural_network
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import train_test_split
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import autograd_mini as ag
import nn
from nn.estimators import MLPClassifier, MLPRegressor, batches, inputs
from nn.training.trainers import kept_steps

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

rng = np.random.default_rng(0)
X = rng.normal(size=(90, 4))
WEIGHTS = rng.uniform(0, 2, 90)
TARGETS = {
    "text": np.array(["ash", "elm", "oak"])[X[:, :3].argmax(axis=1)],
    "binary": np.where(X[:, 0] * X[:, 1] > 0, 7, -1),
    "multilabel": (X[:, :3] > 0).astype(int),
    "number": X[:, 0] * X[:, 1],
    "numbers": X[:, :3] ** 2,
    "counts": rng.poisson(np.exp(X[:, 0])),
}
SMALL = {"hidden_layer_sizes": (6,), "batch_size": 32, "max_iter": 25, "random_state": 0, "learning_rate_init": 0.02}
RESULTS = "n_iter_ t_ loss_ loss_curve_ best_loss_ validation_scores_ best_validation_score_ n_layers_ n_outputs_"
BOTH = pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])


def theirs_for(ours):
    return getattr(neural_network, type(ours).__name__)(**copy.deepcopy(ours.get_params()))


def pair(target, **settings):
    kind = MLPClassifier if target in ("text", "binary", "multilabel") else MLPRegressor
    ours = kind(**SMALL | settings)
    return ours, theirs_for(ours)


def assert_same(ours, theirs, x=X, tolerance=1e-7):
    public = [{name for name in dir(e) if name.endswith("_") and name[0] != "_"} for e in (ours, theirs)]
    assert public[0] - {"model_"} == public[1]
    assert ours.out_activation_ == theirs.out_activation_
    values = [(getattr(ours, name, None), getattr(theirs, name, None)) for name in RESULTS.split()]
    values += zip(ours.coefs_ + ours.intercepts_, theirs.coefs_ + theirs.intercepts_, strict=True)
    methods = ["predict_proba", "predict_log_proba"] if isinstance(ours, MLPClassifier) else ["predict"]
    values += [(getattr(ours, name)(x), getattr(theirs, name)(x)) for name in methods]
    for a, b in values:
        assert (a is None, np.shape(a)) == (b is None, np.shape(b))
        assert a is None or np.allclose(a, b, rtol=tolerance, atol=tolerance)
        assert not isinstance(a, np.ndarray) or a.dtype == b.dtype
    if isinstance(ours, MLPClassifier):
        np.testing.assert_array_equal(ours.predict(x), theirs.predict(x), strict=True)
        np.testing.assert_array_equal(ours.classes_, theirs.classes_, strict=True)


@BOTH
def test_every_check_of_scikit_learn_passes(kind):
    results = check_estimator(kind(), on_skip=None)
    # scikit-learn skips these for its own MLP too. They need SCIPY_ARRAY_API to be set, and a decision_function.
    skipped = {"check_array_api_input", "check_classifiers_multilabel_output_format_decision_function"}
    assert {r["check_name"] for r in results if r["status"] != "passed"} <= skipped
    check_dataframe_column_names_consistency(kind.__name__, kind())


@BOTH
def test_the_arguments_are_those_of_scikit_learn(kind):
    ours, theirs = (inspect.signature(k).parameters.values() for k in (kind, type(theirs_for(kind()))))
    assert [(p.name, p.kind, p.default) for p in ours] == [(p.name, p.kind, p.default) for p in theirs]


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("target", "settings"),
    [
        *((target, {}) for target in TARGETS),
        *((target, {"early_stopping": True, "n_iter_no_change": 3}) for target in TARGETS),
        ("text", {"alpha": 3.0, "shuffle": False}),
        ("text", {"tol": 0.05, "n_iter_no_change": 2}),
        ("text", {"tol": 10, "n_iter_no_change": np.inf}),
        ("text", {"activation": "logistic", "hidden_layer_sizes": [5, 3], "beta_1": 0.5, "epsilon": 0.01}),
        ("text", {"solver": "sgd", "learning_rate": "invscaling", "power_t": 0.2}),
        ("text", {"solver": "sgd", "learning_rate": "adaptive", "tol": 0.1, "n_iter_no_change": 1, "max_iter": 60}),
        ("text", {"solver": "sgd", "momentum": 0}),
        ("text", {"solver": "lbfgs", "max_iter": 10, "alpha": 1}),
        ("binary", {"solver": "sgd", "nesterovs_momentum": False, "activation": "tanh", "batch_size": "auto"}),
        ("numbers", {"activation": "identity", "hidden_layer_sizes": 3, "alpha": 1, "tol": 0.1}),
        ("number", {"solver": "lbfgs", "max_fun": 8, "hidden_layer_sizes": ()}),
        ("counts", {"loss": "poisson"}),
    ],
    ids=str,
)
def test_a_fit_gives_the_numbers_and_the_warnings_of_scikit_learn(target, settings, weights):
    estimators, raised = pair(target, **settings), []
    for estimator in estimators:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            estimator.fit(X, TARGETS[target], weights)
        raised.append([warning.category for warning in caught])
    assert raised[0] == raised[1]
    assert_same(*estimators)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("kind", "load"), [(MLPClassifier, "load_digits"), (MLPRegressor, "load_diabetes")])
def test_the_accuracy_is_that_of_scikit_learn(kind, load, seed):
    x, test_x, y, test_y = train_test_split(*getattr(datasets, load)(return_X_y=True), random_state=seed)
    ours = kind(random_state=seed, learning_rate_init=0.01, max_iter=20 if kind is MLPClassifier else 200)
    score = ours.fit(x, y).score(test_x, test_y)
    assert score == pytest.approx(theirs_for(ours).fit(x, y).score(test_x, test_y), abs=0.005)
    assert score > (0.9 if kind is MLPClassifier else 0.3)


def test_a_short_last_batch_gives_the_same_unfilled(monkeypatch):
    monkeypatch.setattr(batches, "MOST_BYTES_COPIED", 0)
    assert_same(*(e.fit(X, TARGETS["text"]) for e in pair("text", alpha=1)))


@pytest.mark.parametrize("target", ["text", "multilabel", "numbers"])
def test_partial_fit_goes_on_through_a_pickle(target):
    estimators, y = pair(target), TARGETS[target]
    first = {"text": {"classes": ["oak", "elm", "ash"]}, "multilabel": {"classes": [0, 1, 2]}}.get(target, {})
    for i in range(3):
        estimators = [
            pickle.loads(pickle.dumps(e.partial_fit(X[i:], y[i:], **({} if i else first)))) for e in estimators
        ]
    assert_same(*estimators)


@pytest.mark.parametrize("settings", [{}, {"solver": "sgd", "learning_rate": "invscaling"}, {"tol": 10}], ids=str)
def test_a_warm_start_goes_on_from_the_last_fit(settings):
    y = TARGETS["text"]
    estimators = pair("text", warm_start=True, random_state=np.random.RandomState(1), **settings)
    assert_same(*(e.fit(X, y).set_params(alpha=1).fit(X, y) for e in estimators))


def test_float32_stays_float32():
    x = X.astype(np.float32)
    for target in ("text", "number"):
        estimators = [e.fit(x, TARGETS[target]) for e in pair(target, max_iter=5)]
        assert_same(*estimators, x, 1e-4)
        assert_same(*estimators, X, 1e-4)


def test_frames_and_sparse_matrices():
    frame, labels = pd.DataFrame(X, columns=list("abcd")), pd.Series(TARGETS["text"], dtype="category")
    assert_same(*(e.fit(frame, labels) for e in pair("text")), frame)
    sparse = scipy.sparse.csr_array(X * (X > 0))
    assert_same(*(e.fit(sparse, TARGETS["text"]) for e in pair("text")), sparse)
    ours, theirs = (e.fit(X, scipy.sparse.csr_array(TARGETS["multilabel"])).predict(X) for e in pair("multilabel"))
    assert (ours.toarray() == theirs.toarray()).all()


def test_many_rows_are_predicted_in_parts():
    assert_same(*(e.fit(X, TARGETS["text"]) for e in pair("text")), np.tile(X, (2000, 1)))


def test_a_batch_without_weight_does_no_harm():
    weights = np.arange(90) < 30
    assert np.isfinite(pair("text", shuffle=False)[0].fit(X, TARGETS["text"], weights).loss_curve_).all()


@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_a_search_traces_once(solver):
    kept_steps.versions.clear()
    for alpha, rate, rows in [(0, 0.1, 90), (1e-3, 0.01, 89), (1.0, 0.02, 70)]:
        ours = pair("text", solver=solver, alpha=alpha, learning_rate_init=rate, momentum=rate)[0]
        ours.fit(X[:rows], TARGETS["text"][:rows], WEIGHTS[:rows])
    assert len(kept_steps.versions) == 1


def test_threads_give_the_numbers_of_one():
    def losses(alpha):
        return pair("text", alpha=alpha)[0].fit(X, TARGETS["text"]).loss_curve_

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(losses, range(8))) == [losses(alpha) for alpha in range(8)]


def test_the_model_is_the_estimators_own():
    ours = pair("text")[0].fit(X, TARGETS["text"])
    labels = np.searchsorted(ours.classes_, TARGETS["text"])
    assert nn.check_backprop(ours.model_, X, labels, nn.softmax_cross_entropy).ok
    kept = copy.deepcopy(ours.coefs_)

    def changes(edit):
        before = ours.predict_proba(X)
        edit()
        assert np.allclose(ours.predict_proba(X), ag.softmax(ours.model_(X)).data)
        return not np.allclose(ours.predict_proba(X), before)

    assert changes(lambda: nn.fit(ours.model_, X, labels, loss=nn.softmax_cross_entropy))
    assert changes(lambda: ours.coefs_[0].__imul__(2))
    assert changes(lambda: ours.intercepts_.__setitem__(-1, [1, 2, 3]))
    assert changes(lambda: setattr(ours, "coefs_", kept))
    with pytest.raises(ValueError, match="need the shapes"):
        ours.coefs_ = [w.T for w in kept]
    assert not hasattr(clone(ours), "coefs_")


def test_ctrl_c_keeps_the_epochs_that_are_done(monkeypatch):
    train = batches.Batches.train

    def once(self, *args):
        monkeypatch.setattr(batches.Batches, "train", interrupt)
        return train(self, *args)

    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr(batches.Batches, "train", once)
    with pytest.warns(UserWarning, match="interrupted after 11 epochs"):
        assert len(pair("text")[0].fit(X, TARGETS["text"]).loss_curve_) == 11


def test_verbose_prints_each_epoch_and_a_warning_names_the_callers_line(capsys):
    with pytest.warns(ConvergenceWarning) as caught:
        pair("text", verbose=True, max_iter=3)[0].fit(X, TARGETS["text"])
    assert capsys.readouterr().out.count("Iteration") == 3
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("solver", "newton"),
        ("activation", "gelu"),
        ("hidden_layer_sizes", (4, 0)),
        ("batch_size", 0.5),
        ("alpha", -1),
        ("beta_1", 1),
        ("max_iter", 10.0),
        ("shuffle", "no"),
        ("random_state", np.random.default_rng(0)),
    ],
)
def test_a_bad_argument_is_refused_by_name(name, value):
    with pytest.raises(ValueError, match=f"cannot use {name}=.*It must be"):
        MLPClassifier(**{name: value}).fit(X, TARGETS["text"])


def test_what_cannot_be_honoured_is_refused(monkeypatch):
    y = TARGETS["text"]
    fitted = pair("text", warm_start=True)[0].fit(X, y)
    monkeypatch.setattr(inputs, "MOST_DENSE_BYTES", 100)
    for message, call in {
        "TruncatedSVD": lambda: MLPClassifier().fit(scipy.sparse.csr_array(X), y),
        "needs every label": lambda: MLPClassifier().partial_fit(X, y),
        "not in classes_": lambda: MLPClassifier().partial_fit(X, y, classes=["ash", "elm"]),
        "not the same as on the first call": lambda: fitted.partial_fit(X, y, classes=["ash"]),
        "earlier targets were multiclass": lambda: fitted.partial_fit(X, TARGETS["multilabel"]),
        "warm_start needs the classes": lambda: fitted.fit(X, TARGETS["binary"]),
        "has the sizes": lambda: fitted.set_params(hidden_layer_sizes=2).fit(X, y),
        "cannot stop early": lambda: MLPRegressor(early_stopping=True).partial_fit(X, X[:, 0]),
        "validation set is too small": lambda: MLPRegressor(early_stopping=True).fit(X[:5], X[:5, 0]),
        "targets of 0 or more": lambda: MLPRegressor("poisson").fit(X, X[:, 0]),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
    assert not hasattr(MLPClassifier(solver="lbfgs"), "partial_fit")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_divergence_names_the_fix():
    with pytest.raises(ValueError, match=r"diverged.*learning_rate_init"):
        pair("number", solver="sgd", learning_rate_init=1e3, activation="identity")[0].fit(X, TARGETS["number"])


def test_a_refused_fit_leaves_nothing_of_the_last_one():
    ours = pair("text")[0].fit(X, TARGETS["text"])
    with pytest.raises(ValueError, match="sample_weight"):
        ours.fit(X, TARGETS["binary"], WEIGHTS[1:])
    with pytest.raises(NotFittedError):
        ours.predict(X)


def test_scikit_learn_is_needed_only_on_first_use():
    script = """
import sys
sys.modules["sklearn"] = None
import nn
from nn import *
try:
    nn.estimators.MLPClassifier
except ImportError as error:
    print(error)
del sys.modules["sklearn"]
print(nn.estimators.MLPRegressor(alpha=1))
"""
    lines = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert lines == ["nn.estimators needs scikit-learn. Run `pip install scikit-learn`.", "MLPRegressor(alpha=1)"]
