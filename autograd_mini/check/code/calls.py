"""The four ways to check code as it is written."""

import ast
import linecache
import math
import os
import re
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

from ..report import Report, Reveal, checked_reveal
from .findings import cannot_tell, crashed, is_the_users
from .forms.layer import Layer
from .forms.loops import NoTrainingLoop, as_if_run_by_python, training_turns
from .forms.returned import Function, named_arguments
from .forms.script import Script
from .forms.stepping import Step, Stepping
from .judge.exam import FAILURES
from .run.bench import Bench
from .run.source import lines_of
from .run.state import leaves
from .verdict import SECONDS, Examiner

Code = Callable[..., Any]

TEXT = "<script>"  # The file of a script that is given as text.


def check_function(
    f: Code, params: Any, *args: Any, loss: Code | None = None, reveal: Reveal = "fix", seconds: float = SECONDS
) -> Report:
    """Check `f(params, *args)`, which returns `(loss, gradients)`, and look for an edit that repairs it.

    Gradients are paired with parameters by name (`W`, `dW`) or by order. The truth is finite differences of the
    loss that `f` returns, or of `loss(params, *args)` if that is given. The search takes `seconds` at most.

    >>> def f(params, x):
    ...     y = np.tanh(params["w"] * x + params["b"])
    ...     return y, {"dw": 1 - y**2, "db": 1 - y**2}
    >>> import numpy as np
    >>> print(check_function(f, {"w": 0.8, "b": 0.3}, 1.5).edits[0].new.strip())
    return y, {"dw": (1 - y**2) * x, "db": 1 - y**2}
    """
    _check_options(reveal, seconds, f=f, **({} if loss is None else {"loss": loss}))
    if not leaves(params):
        raise TypeError(
            "params must hold the parameters, in an array, a list, a dict or an object, "
            f"but this {type(params).__name__} holds no numbers."
        )
    arguments = named_arguments(f, [params, *args])
    bench = Bench(arguments | {"<f>": f, "<loss>": loss})
    return Examiner(bench, Function(list(arguments), loss is None), seconds).report().revealing(reveal)


def check_layer(
    forward: Code,
    backward: Code,
    *args: Any,
    params: Sequence[str] | None = None,
    reveal: Reveal = "fix",
    seconds: float = SECONDS,
) -> Report:
    """Check `backward(dout, cache)` against `forward(*args)`, which returns `(out, cache)`.

    `backward` returns the gradients of the arguments. The two may also be methods of one object: `forward` then
    returns `out`, and `backward(dout)` may keep the gradients of the object's weights in attributes such as `dW`.
    `params` names what must have a gradient, if some arrays need none.

    >>> check_layer(lambda x: (x**2, x), lambda dout, x: 2 * x * dout, 1.5).ok
    True
    """
    _check_options(reveal, seconds, forward=forward, backward=backward)
    arguments = named_arguments(forward, args)
    bench = Bench(
        arguments | {"<layer>": getattr(backward, "__self__", None), "<forward>": forward, "<backward>": backward}
    )
    return Examiner(bench, Layer(list(arguments), backward, _checked_names(params)), seconds).report().revealing(reveal)


def check_step(
    step: Code,
    net: Any,
    *args: Any,
    loss: Code,
    lr: float,
    params: Sequence[str] | None = None,
    reveal: Reveal = "fix",
    seconds: float = SECONDS,
) -> Report:
    """Check that `step(net, *args)` moves each parameter by `-lr` times the gradient of `loss(net, *args)`.

    The parameters are the numbers in `net` that the loss depends on, or those that `params` names.

    >>> def step(net, x):
    ...     net["w"] -= 0.1 * net["w"] * x**2
    >>> check_step(step, {"w": 0.8}, 1.5, loss=lambda net, x: (net["w"] * x) ** 2 / 2, lr=0.1).ok
    True
    """
    _check_options(reveal, seconds, step=step, loss=loss)
    # A bound method would be given the network twice.
    step, loss = (
        f.__func__ if getattr(f, "__self__", None) is net and hasattr(f, "__func__") else f for f in (step, loss)
    )
    arguments = named_arguments(step, [net, *args])
    bench = Bench(arguments | {"<step>": step, "<loss>": loss})
    form = Step(bench, list(arguments), _checked_rate(lr), _checked_names(params))
    return Examiner(bench, form, seconds).report().revealing(reveal)


def check_script(
    script: str | os.PathLike[str],
    *,
    loss: str,
    lr: str | float,
    params: Sequence[str] | None = None,
    line: int | None = None,
    reveal: Reveal = "fix",
    seconds: float = SECONDS,
) -> Report:
    """Run a script, given as a path or as text, up to its training loop, and check a few turns of that loop.

    `loss` is an expression in the script's variables, and `lr` is one too, or a number. `line` is the line on
    which the loop starts, if the wrong one is found.

    >>> script = '''
    ... w, alpha = 0.8, 0.1
    ... for epoch in range(100):
    ...     error = w * 1.5 - 2
    ...     w -= alpha * error * 1.5
    ... '''
    >>> check_script(script, loss="0.5 * error**2", lr="alpha").ok
    True
    """
    _check_options(reveal, seconds)
    rate = _checked_expression("lr", lr) if isinstance(lr, str) else _checked_rate(lr)
    if isinstance(rate, str) and re.fullmatch(r"-?[\d.]+(e[-+]?\d+)?", rate):
        rate = _checked_rate(float(rate))
    found = Script(_file_of(script), _checked_expression("loss", loss), rate, line, _checked_names(params))
    with as_if_run_by_python(found.file):
        try:
            turns = training_turns(found)
        except NoTrainingLoop as error:
            return cannot_tell(Stepping.title, str(error))
        except FAILURES as error:
            if not is_the_users(error):
                raise
            return crashed(Stepping.title, error).revealing(reveal)
        reports = []
        for turn in turns:
            reports.append(Examiner(turn.bench, turn, seconds).report())
            if any(row.verdict == "wrong" for row in reports[-1].rows):
                return reports[-1].revealing(reveal)
        return max(reports, key=lambda report: report.ok).revealing(reveal)


def _file_of(script: str | os.PathLike[str]) -> str:
    if isinstance(script, str) and "\n" in script:
        linecache.cache[TEXT] = (
            len(script),
            None,
            [f"{line}\n" for line in script.replace("\r\n", "\n").split("\n")],
            TEXT,
        )
        return TEXT
    file = os.fspath(script)
    if not os.path.isfile(file):
        raise FileNotFoundError(f"There is no file {file}. Give the path of a Python script, or its text.")
    if file.endswith(".ipynb"):
        raise ValueError(
            f"{file} is a notebook. In a cell of it, pass the text of the training cells, or use ag.check_step."
        )
    linecache.cache.pop(file, None)
    if not lines_of(file):
        raise ValueError(f"{file} is empty, or is not Python text in UTF-8.")
    return file


def _check_options(reveal: Reveal, seconds: float, **functions: object) -> None:
    checked_reveal(reveal)
    if not isinstance(seconds, Real) or not seconds >= 0:
        raise ValueError(f"seconds is how long to look for a repair, so it must be 0 or more, not {seconds!r}.")
    for name, function in functions.items():
        if not callable(function):
            raise TypeError(f"{name} must be a function, not {type(function).__name__}. Pass it without calling it.")


def _checked_rate(lr: object) -> float:
    if not isinstance(lr, Real) or not 0 < float(lr) < math.inf:
        raise ValueError(
            f"lr must be the learning rate that the code uses, a number above 0, not {lr!r}. With none, it is 1."
        )
    return float(lr)


def _checked_names(params: Sequence[str] | None) -> Sequence[str] | None:
    names = [params] if isinstance(params, str) else params
    if names is not None and not (names and all(isinstance(name, str) for name in names)):
        raise TypeError('params must be a list of names, such as ["W1", "b1"].')
    return names


def _checked_expression(name: str, text: object) -> str:
    try:
        return ast.unparse(ast.parse(text.strip(), mode="eval"))  # type: ignore[attr-defined]
    except SyntaxError, AttributeError:
        raise ValueError(
            f"{name} must be text that holds an expression in the script's variables, not {text!r}."
        ) from None
