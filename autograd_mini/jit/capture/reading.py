"""Whose a piece of code is, and what it can look up."""

import dis
import enum
import functools
import itertools
import re
import sys
import types
from typing import Any, NamedTuple

from ...ops.user_code import is_ours
from ...tensor.leaving import is_installed

# Python's ways to reach an attribute or a variable whose name is not written in the code.
REFLECTION = frozenset(
    """getattr hasattr setattr delattr vars dir __dict__ __getattribute__ __getstate__ __reduce_ex__ attrgetter
    methodcaller globals f_globals __globals__ modules import_module __import__""".split()  # noqa: SIM905
)
# Modules that hold no state, and that read no attribute of an argument but through Python code.
PURE = frozenset(
    """builtins numpy math cmath operator _operator itertools functools _functools collections _collections abc
    contextlib dataclasses typing enum copy types numbers""".split()  # noqa: SIM905
)


class Owner(enum.Enum):
    ENGINE = "autograd_mini itself"
    TRUSTED = "a package such as nn, which never rebinds its globals"
    USER = "the author of the compiled function"
    STANDARD = "Python's own library, or NumPy"
    LIBRARY = "any other package"


def package_of(module_name: object) -> str:
    return str(module_name).partition(".")[0]


def owner_of(namespace: dict[str, Any], own_package: str) -> Owner:
    """Whose globals these are. `own_package` is that of the compiled function."""
    package = package_of(namespace.get("__name__"))
    if is_ours(namespace):
        return Owner.ENGINE if package == "autograd_mini" else Owner.TRUSTED
    if package != "__main__" and (
        package in sys.stdlib_module_names or package == "numpy" or package.startswith("namedtuple_")
    ):
        return Owner.STANDARD
    if package in ("__main__", own_package) or not is_installed(str(namespace.get("__file__"))):
        return Owner.USER
    engine = sys.modules["autograd_mini"]
    return Owner.USER if any(x is engine or x is engine.Tensor for x in namespace.values()) else Owner.LIBRARY


class Mentions(NamedTuple):
    names: frozenset[str]  # of attributes, and of globals
    globals: tuple[str, ...]
    words: frozenset[str]  # in its strings, from which it may build a name
    imports: tuple[str, ...]  # Modules, with a dot in front for each level of a relative import.
    reflects: bool
    inspects: bool  # Whether it asks for a type in a way that a stand-in cannot answer.
    compares: bool  # Whether it may matter to this code that two objects are one and the same.


@functools.lru_cache(4096)
def mentions(code: types.CodeType) -> Mentions:
    """What this code can look up by itself. The functions that it defines or calls are read if they run."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    opnames = {step.opname for step in steps}
    texts = [x for item in code.co_consts for x in (item if type(item) is tuple else [item]) if type(x) is str]
    fields = [name for text in texts for field in re.findall(r"{[^}]*}", text) for name in re.findall(r"\w+", field)]
    imports = [
        "." * level.argval + step.argval
        for level, step in zip(steps, steps[2:])
        if step.opname == "IMPORT_NAME" and type(level.argval) is int
    ]
    return Mentions(
        frozenset([*code.co_names, *fields]),  # "{0.scale}".format(x) reads an attribute too.
        tuple(dict.fromkeys(step.argval for step in steps if step.opname.endswith(("_GLOBAL", "LOAD_NAME")))),
        frozenset([*texts, *(word for text in texts for word in re.findall(r"\w+", text))]),
        tuple(imports),
        not REFLECTION.isdisjoint(code.co_names) or "MATCH_CLASS" in opnames,
        not {"type", "callable"}.isdisjoint(code.co_names)
        or not {"MATCH_MAPPING", "MATCH_SEQUENCE"}.isdisjoint(opnames),
        not {"id", "set", "index", "count", "fromkeys"}.isdisjoint(code.co_names)
        or not {"BUILD_SET", "SET_ADD", "MAP_ADD", "BUILD_MAP", "CONTAINS_OP"}.isdisjoint(opnames)
        or any(_compares_two_objects(*pair) for pair in itertools.pairwise(steps)),
    )


def _compares_two_objects(before: dis.Instruction, step: dis.Instruction) -> bool:
    is_comparison = step.opname == "IS_OP" or (step.opname == "COMPARE_OP" and step.argval in ("==", "!="))
    return is_comparison and before.opname not in ("LOAD_CONST", "LOAD_COMMON_CONSTANT", "LOAD_SMALL_INT")
