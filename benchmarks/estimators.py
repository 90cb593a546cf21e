"""`nn.estimators` beside scikit-learn's MLPs, with only the import changed.

    python benchmarks/estimators.py [--rounds 2] [word ...]

Each time is taken in a fresh process, so ours includes loading LLVM, tracing and compiling. The imports are not timed.
Use a quiet machine: scikit-learn's BLAS threads are many times slower when the cores are shared.
A time is the best of its rounds. The scores are on rows that were held out. Words select the cases that have them.
"""

import argparse
import compileall
import importlib.util
import json
import subprocess
import sys
import time
import warnings

import numpy as np
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, train_test_split

SIDES = ["sklearn.neural_network", "nn.estimators"]


def digits():
    x, y = datasets.load_digits(return_X_y=True)
    return x / 16, y


def diabetes():
    return datasets.load_diabetes(return_X_y=True)


def iris():
    return datasets.load_iris(return_X_y=True)


def synthetic(rows, columns, dtype=np.float64):
    def make():
        x, y = datasets.make_classification(rows, columns, n_informative=15, n_classes=5, random_state=0)
        return x.astype(dtype), y

    return make


def fit(estimator, x, y):
    return estimator.fit(x, y)


def search(estimator, x, y):
    return GridSearchCV(estimator, {"alpha": [1e-4, 0.1], "learning_rate_init": [0.003, 0.01]}, cv=3).fit(x, y)


def stream(estimator, x, y):
    classes = np.unique(y)
    for _ in range(300):
        estimator.partial_fit(x, y, classes=classes)
    return estimator


def predict(estimator, x, y):
    for _ in range(20):
        estimator.predict(x)
    return estimator


CASES = {
    "iris, defaults": (iris, {}, fit),
    "diabetes, defaults": (diabetes, {}, fit),
    "diabetes, max_iter=3000": (diabetes, {"max_iter": 3000}, fit),
    "digits, defaults": (digits, {}, fit),
    "digits, batch_size=32": (digits, {"batch_size": 32}, fit),
    "digits, sgd, max_iter=500": (digits, {"solver": "sgd", "max_iter": 500}, fit),
    "digits, 256-128 units": (digits, {"hidden_layer_sizes": (256, 128)}, fit),
    "digits, lbfgs": (digits, {"solver": "lbfgs"}, fit),
    "digits, a search of 13 fits": (digits, {"max_iter": 80}, search),
    "digits, 300 calls of partial_fit": (digits, {}, stream),
    "20,000 × 20, early stopping": (synthetic(20_000, 20), {"early_stopping": True, "max_iter": 50}, fit),
    "200,000 × 50, 5 epochs": (synthetic(200_000, 50), {"max_iter": 5}, fit),
    "10,000 × 784, float32, 256 units, 10 epochs": (
        synthetic(10_000, 784, np.float32),
        {"hidden_layer_sizes": 256, "max_iter": 10},
        fit,
    ),
    "100,000 × 20, 20 calls of predict": (synthetic(100_000, 20), {"max_iter": 1}, predict),
}


def measure(name, side):
    warnings.simplefilter("ignore", ConvergenceWarning)
    load, settings, job = CASES[name]
    x, test_x, y, test_y = train_test_split(*load(), test_size=0.2, random_state=0)
    kind = getattr(importlib.import_module(side), "MLPRegressor" if load is diabetes else "MLPClassifier")
    estimator = kind(random_state=0, **settings)
    if job is predict:
        estimator.fit(x, y)
    start = time.perf_counter()
    fitted = job(estimator, x, y)
    return time.perf_counter() - start, fitted.score(test_x, test_y)


def in_fresh_process(name, side):
    return json.loads(subprocess.check_output([sys.executable, __file__, "--measure", name, side]))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("words", nargs="*")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(*options.measure)))
        return
    for package in ("autograd_mini", "nn"):  # An installed package has its bytecode, as scikit-learn does here.
        compileall.compile_dir(importlib.util.find_spec(package).submodule_search_locations[0], quiet=1)
    print("| case | scikit-learn, s | ours, s | times as fast | its score | ours |\n|---|---|---|---|---|---|")
    for name in CASES:
        if not options.words or any(word in name for word in options.words):
            rounds = [[in_fresh_process(name, side) for side in SIDES] for _ in range(options.rounds)]
            (theirs, their_score), (ours, our_score) = map(min, zip(*rounds))
            cells = f"{theirs:.2f} | {ours:.2f} | {theirs / ours:.1f} | {their_score:.4f} | {our_score:.4f}"
            print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
