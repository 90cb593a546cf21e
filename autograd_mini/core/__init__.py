"""The tape and the backward pass. Read `op.py`, then `tape.py`, then `backward.py`.

Nothing here imports from the rest of the package. docs/internals.md is a guide to these files.
"""

from .backward import Pull, Shares, pull_back, sweep, unbroadcast
from .op import Op, Options, Rule, Shape, Value
from .tape import CONSTANT, Node, Runner, apply, clock, history, path, recording, run_forward, runner
from .traits import Traits

__all__ = [
    "CONSTANT", "Node", "Op", "Options", "Pull", "Rule", "Runner", "Shape", "Shares", "Traits", "Value", "apply",
    "clock", "history", "path", "pull_back", "recording", "run_forward", "runner", "sweep", "unbroadcast",
]  # fmt: skip
