import numpy as np


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def propagate(params, X, Y, lam):
    W1, b1, W2, b2 = params["W1"], params["b1"], params["W2"], params["b2"]
    m = X.shape[1]
    Z1 = W1.dot(X) + b1
    A1 = np.tanh(Z1)
    Z2 = W2.dot(A1) + b2
    A2 = sigmoid(Z2)
    cost = -np.sum(Y * np.log(A2) + (1 - Y) * np.log(1 - A2)) / m + lam / (2 * m) * np.sum(W1**2)
    dZ2 = A2 - Y
    dW2 = dZ2.dot(A1.T) / m
    db2 = np.sum(dZ2, axis=1, keepdims=True) / m
    dZ1 = W2.T.dot(dZ2) * (1 - A1**2)
    dW1 = dZ1.dot(X.T) / m + lam / m * W1
    db1 = np.sum(dZ1, axis=1, keepdims=True) / m
    return cost, {"dW1": dW1, "db1": db1, "dW2": dW2, "db2": db2}


def check(ag, sizes=(3, 4, 2, 5), dtype=float, scale=0.5, **options):
    (n, h, k, m), rng = sizes, np.random.default_rng(0)
    params = {"W1": rng.normal(size=(h, n)) * scale, "b1": np.zeros((h, 1))}
    params |= {"W2": rng.normal(size=(k, h)) * scale, "b2": np.zeros((k, 1))}
    params = {name: value.astype(dtype) for name, value in params.items()}
    X, Y = rng.normal(size=(n, m)).astype(dtype), rng.integers(2, size=(k, m))
    return ag.check_function(propagate, params, X, Y, 0.3, **options)
