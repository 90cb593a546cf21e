"""Fit a damped oscillation with scipy.optimize. The exact Hessian takes the steps and gives the error bars."""

import numpy as np
from scipy.optimize import minimize

import autograd_mini as ag

TRUTH, NOISE = np.array([2.0, 0.3, 1.5]), 0.05


def curve(parameters, t):
    amplitude, decay, frequency = parameters
    return amplitude * np.exp(-decay * t) * np.cos(frequency * t)


def main():
    t = np.linspace(0, 10, 200)
    measured = curve(TRUTH, t) + np.random.default_rng(0).normal(0, NOISE, t.shape)

    def misfit(parameters):  # The negative log likelihood, in plain NumPy
        return np.sum(((curve(parameters, t) - measured) / NOISE) ** 2) / 2

    hessian = ag.hessian(misfit)
    fit = minimize(ag.value_and_grad(misfit), [1.0, 0.5, 1.2], jac=True, hess=hessian, method="trust-exact")
    errors = np.sqrt(np.diag(np.linalg.inv(hessian(fit.x))))
    for name, value, error in zip(["amplitude", "decay", "frequency"], fit.x, errors):
        print(f"{name:9} {value:.3f} ± {error:.3f}")
    return fit.x, errors


if __name__ == "__main__":
    main()
