"""The Python code that checks, on each call, that what a function read is still as it was."""

from collections.abc import Callable
from typing import Any


class Guards:
    def __init__(self) -> None:
        # A line that is a function is written last, when all is known about the code that ran.
        self.lines: list[str | Callable[[], str]] = []
        self.causes: list[str] = []  # What each guard watches.
        self.constants: dict[str, Any] = {}
        self._names: dict[int, str] = {}
        self._variables = 0

    def constant(self, value: object) -> str:
        """The name by which the code can refer to an object."""
        if id(value) not in self._names:
            self._names[id(value)] = name = f"c{len(self.constants)}"
            self.constants[name] = value
        return self._names[id(value)]

    def variable(self, source: str) -> str:
        """The name of a variable that holds the value of an expression."""
        if source.isidentifier():
            return source
        (name,) = self._new(1)
        self.lines.append(f"{name} = {source}")
        return name

    def unpacked(self, name: str, length: int) -> list[str]:
        """A variable for each item of a sequence. With another length, that line raises, and so the guards fail."""
        names = self._new(length)
        self.lines.append(f"[{', '.join(names)}] = {name}")
        return names

    def _new(self, count: int) -> list[str]:
        self._variables += count
        return [f"v{i}" for i in range(self._variables - count, self._variables)]

    def guard(self, failure: str | Callable[[], str], label: str) -> None:
        """Give up on this version if `failure` is true. A function may return "" for no guard."""
        ending = f": return misses[{len(self.causes)}]"
        self.causes.append(label)
        if isinstance(failure, str):
            self.lines.append(f"if {failure}{ending}")
        else:
            self.lines.append(lambda: (test := failure()) and f"if {test}{ending}")

    def same(self, source: str, x: object, label: str) -> None:
        if source != self.constant(x):
            self.guard(f"{source} is not {self.constant(x)}", label)

    def written(self) -> list[str]:
        return list(filter(None, (line if isinstance(line, str) else line() for line in self.lines)))
