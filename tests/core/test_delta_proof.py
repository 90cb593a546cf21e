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
from autograd_mini.core import history, runner, sweep
from autograd_mini.ops.primitives.logits import log_softmax_op, softmax_op
from autograd_mini.ops.values import Abstract
from autograd_mini.tensor.context import setting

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

    def __init__(self, array):
        self.array = np.asarray(array, object)
        self.shape, self.ndim = self.array.shape, self.array.ndim

    def __array_ufunc__(self, ufunc, method, *inputs):
        if ufunc is np.equal:  # A guard against an exact 0, which a free symbol is not.
            return np.zeros(self.shape, bool)
        if ufunc is np.exp:
            return Symbols(np.vectorize(sympy.exp)(self.array))
        return Symbols(ufunc(*map(bare, inputs)))

    def __array_function__(self, function, types, args, kwargs):
        return Symbols(function(*map(bare, args), **kwargs))

    def __getitem__(self, index):
        return Symbols(self.array[index])

    def dot(self, other):
        return Symbols(self.array.dot(bare(other)))

    def sum(self, **options):
        return Symbols(self.array.sum(**options))

    @property
    def T(self):
        return Symbols(self.array.T)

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

    nodes = history(error.node)
    for node in {*nodes, x.node, d.node}:
        is_distribution = squash == "softmax" and (node is d.node or node.op is softmax_op)
        node.value = Symbols(symbols(node.value.shape, is_distribution))
    for node in nodes:
        node.args = tuple(parent.value for parent in node.parents)
    y = layers[-1].z.node.value
    if squash and output == "identity":
        y = Symbols(symbols(y.shape, squash == "softmax"))

    def run(op, args, options):
        """A fused loss's rule asks for the output's activation, or for its log."""
        if op is log_softmax_op:
            return Symbols(np.vectorize(sympy.log)(y.array))
        return y if op.squash else op.forward(*args, **options)

    with setting(runner, run):
        grads = dict(sweep(nodes, {error.node: Symbols(sympy.Integer(1))}))

    z = [x.node.value.array.T] + [layer.z.node.value.array.T for layer in layers]
    delta, differences = (y.array - d.node.value.array).T, []
    for i, layer in reversed(list(enumerate(model.layers))):
        differences += [
            grads[layers[i].u.node].array - delta.T / N,
            grads[layer.weight.node].array - delta @ z[i].T / N,
            grads[layer.bias.node].array - delta.sum(1) / N,
        ]
        assert all(sympy.expand(term) != 0 for term in delta.flat)
        delta = (layer.weight.node.value.array.T @ delta) * z[i] * (1 - z[i])
    assert all(sympy.together(term).as_numer_denom()[0].expand() == 0 for part in differences for term in part.flat)
