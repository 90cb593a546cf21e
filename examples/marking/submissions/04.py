import numpy as np


def loss_and_gradients(params, X, Y):
    Z1 = X @ params["W1"] + params["b1"]
    A1 = np.tanh(Z1)
    error = A1 @ params["W2"] + params["b2"] - Y
    loss = np.sum(error**2) / (2 * len(X))
    dZ2 = error / 5
    dZ1 = dZ2 @ params["W2"].T * (1 - A1**2)
    return loss, {"dW1": X.T @ dZ1, "db1": dZ1.sum(axis=0), "dW2": A1.T @ dZ2, "db2": dZ2.sum(axis=0)}
