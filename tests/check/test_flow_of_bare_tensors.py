"""`gradient_flow` follows weights that are in no `nn.Linear`, or says that it did not."""

import numpy as np
import pytest

import autograd_mini as ag
import nn

X, D = np.random.default_rng(0).normal(size=(2, 8, 4))
STEPS = {
    "product": lambda h, w: h @ w,
    "transposed": lambda h, w: h @ w.T,
    "columns": lambda h, w: (w @ h.T).T,
    "einsum": lambda h, w: np.einsum("ni,ij->nj", h, w),
    "elementwise": lambda h, w: h * w[0, 0],
}


class Recurrence(nn.Module):
    def __init__(self, step, gain, ends=True):
        super().__init__()
        self.step, self.w, self.b = step, ag.Tensor(gain * np.eye(4)), ag.Tensor(np.zeros(4))
        self.first, self.last = (nn.Linear(4, 4, seed=seed) if ends else np.positive for seed in (0, 1))

    def forward(self, x):
        h, given = np.zeros((8, 4)), self.first(x)
        for _ in range(30):
            h = self.step(h, self.w) + given + self.b
        return self.last(h)


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("ends", [False, True])
@pytest.mark.parametrize(("gain", "verdict"), [(0.1, "vanishing"), (0.95, "healthy"), (2, "exploding")])
def test_a_recurrence(step, ends, gain, verdict):
    flow = nn.gradient_flow(Recurrence(STEPS[step], gain, ends), X, D, nn.squared_error)
    assert flow.verdict == verdict and "w (step 30)" in flow.names and not flow.unseen
    assert verdict != "vanishing" or "δ at w (step 1) is" in flow.message


def test_what_was_not_measured_is_named():
    class Scaled(nn.Module):
        def __init__(self):
            super().__init__()
            self.gain, self.layer = ag.Tensor(np.ones(4)), nn.Linear(4, 4, seed=0)

        def forward(self, x):
            return self.layer(self.gain * x)

    assert "at gain was not measured" in nn.gradient_flow(Scaled(), X, D, nn.squared_error).message
