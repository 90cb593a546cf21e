"""Who may import whom."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import autograd_mini as ag
import nn

ENGINE, NN = Path(ag.__file__).parent, Path(nn.__file__).parent
ROOMS = {"check", "viz", "jit"}


def imports(file, root):
    package = ".".join(file.relative_to(root.parent).parts[:-1])
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from ([*module.split("."), alias.name] for alias in node.names)


def test_the_core_knows_no_room_no_room_knows_another_and_none_knows_nn():
    for file in ENGINE.rglob("*.py"):
        room = file.relative_to(ENGINE).parts[0]
        for package, *rest in imports(file, ENGINE):
            assert package != "nn", file
            if package == "autograd_mini" and rest and room not in ("__init__.py", "__main__.py"):
                assert rest[0] not in ROOMS - {room}, file


def test_nn_uses_only_public_names():
    private_slots = {slot for slot in ag.Tensor.__slots__ if slot.startswith("_")}
    for file in NN.rglob("*.py"):
        for package, *rest in imports(file, NN):
            assert package != "autograd_mini" or set(rest) <= set(ag.__all__), file
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Attribute):
                assert node.attr not in private_slots, (file, node.lineno)
                assert getattr(node.value, "id", None) != "ag" or node.attr in ag.__all__, (file, node.lineno)


def test_importing_loads_numpy_and_nothing_heavier():
    script = """
import sys
import numpy
before = set(sys.modules)
import autograd_mini, nn
print(*sorted({name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names - {"numpy"}))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["autograd_mini", "nn"]
