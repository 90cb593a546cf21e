"""The engine's backward pass is the δ-recursion, exactly: its own sweep and rules, run on SymPy symbols.

A rule sees an activation only through its value, so each activation's result is a new symbol, free but for
the rows of a softmax summing to 1. The identity then holds whatever the weights and the data are.
"""

import itertools

import numpy as np
import pytest
import sympy

import autograd_mini as ag
import nn
from autograd_mini.backward import pull_back, sweep
from autograd_mini.tape import history
from autograd_mini.values import Abstract

N, SIZES = 2, [2, 2, 2, 3]
NUMBERS = itertools.count()


def symbols(shape, rows_sum_to_one=False):
    array = np.array(sympy.symarray(f"s{next(NUMBERS)}", shape))
    if rows_sum_to_one:
        array[:, -1] = 1 - array[:, :-1].sum(1)
    return array


def bare(x):
    if isinstance(x, float):
        return sympy.Rational(x)
    return x.array if isinstance(x, Symbols) else x


class Symbols(Abstract, np.lib.mixins.NDArrayOperatorsMixin):
    dtype = np.dtype(float)

    def __init__(self, array, activations):
        self.array, self.activations = np.asarray(array, object), activations
        self.shape, self.ndim = self.array.shape, self.array.ndim

    def like(self, array):
        return Symbols(array, self.activations)

    def apply(self, op, inputs, options):
        if op.name in ("sigmoid", "softmax"):  # A fused loss's rule asks for the output's activation.
            return self.activations[op.name, self]
        return op.forward(*inputs, **options)

    def __array_ufunc__(self, ufunc, method, *inputs):
        if ufunc is np.equal:  # A guard against an exact 0, which a free symbol is not.
            return np.zeros(self.shape, bool)
        return self.like(ufunc(*map(bare, inputs)))

    def __array_function__(self, function, types, args, kwargs):
        return self.like(function(*map(bare, args), **kwargs))

    def __getitem__(self, index):
        return self.like(self.array[index])

    def dot(self, other):
        return self.like(self.array.dot(bare(other)))

    def sum(self, **options):
        return self.like(self.array.sum(**options))

    @property
    def T(self):
        return self.like(self.array.T)

    __hash__ = object.__hash__


@pytest.mark.parametrize(
    ("output", "loss", "squash"),
    [
        ("identity", nn.squared_error, None),
        ("sigmoid", nn.binary_cross_entropy, "sigmoid"),
        ("softmax", nn.cross_entropy, "softmax"),
        ("identity", nn.sigmoid_cross_entropy, "sigmoid"),
        ("identity", nn.softmax_cross_entropy, "softmax"),
    ],
)
def test_the_difference_from_the_delta_recursion_is_identically_zero(output, loss, squash):
    model, x, d = nn.MLP(SIZES, "sigmoid", output, seed=0), np.ones((N, 2)), np.full((N, 3), 1 / 3)
    x, d = (ag.Tensor(data, requires_grad=False) for data in (x, d))
    layers = model.trace(x)
    error = loss(layers[-1].z, d)

    nodes, activations = history(error), {}
    for t in {*nodes, *model.parameters(), x, d}:
        is_distribution = squash == "softmax" and (t is d or t.op == "softmax")
        t._value = Symbols(symbols(t.shape, is_distribution), activations)
    for node in nodes:
        node._args = tuple(t._value for t in node._inputs)
    y = layers[-1].z._value
    if squash and output == "identity":
        activations[squash, y] = y.like(symbols(y.shape, squash == "softmax"))
        y = activations[squash, y]
    grads = sweep(nodes, error, y.like(sympy.Integer(1)), pull_back)

    z = [x._value.array.T] + [layer.z._value.array.T for layer in layers]
    delta, differences = (y.array - d._value.array).T, []
    for i, layer in reversed(list(enumerate(model.layers))):
        differences += [
            grads[layers[i].u].array - delta.T / N,
            grads[layer.weight].array - delta @ z[i].T / N,
            grads[layer.bias].array - delta.sum(1) / N,
        ]
        assert all(sympy.expand(term) != 0 for term in delta.flat)
        delta = (layer.weight._value.array.T @ delta) * z[i] * (1 - z[i])
    assert all(sympy.together(term).as_numer_denom()[0].expand() == 0 for part in differences for term in part.flat)
