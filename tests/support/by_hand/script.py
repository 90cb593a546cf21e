import numpy as np


def check(ag, sizes=None, **options):
    return ag.check_script(__file__, loss="0.5 * (error**2).sum()", lr="alpha", **options)


if __name__ == "__main__":
    np.random.seed(1)
    X = np.array([[0, 0, 1], [0, 1, 1], [1, 0, 1], [1, 1, 1]])
    y = np.array([[0], [1], [1], [0]])
    syn0, syn1, bias = np.random.randn(3, 4), np.random.randn(4, 1), np.zeros(4)
    alpha = 0.5
    for epoch in range(60000):
        hidden = 1 / (1 + np.exp(-(X.dot(syn0) + bias)))
        output = 1 / (1 + np.exp(-hidden.dot(syn1)))
        error = y - output
        if epoch % 10000 == 0:
            print(np.abs(error).mean())
        delta1 = error * output * (1 - output)
        delta0 = delta1.dot(syn1.T) * hidden * (1 - hidden)
        syn1 += alpha * hidden.T.dot(delta1)
        syn0 += alpha * X.T.dot(delta0)
        bias += alpha * delta0.sum(axis=0)
