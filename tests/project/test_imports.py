"""Who may import whom."""

import ast
import importlib
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType

import autograd_mini as ag
import nn

# Each place may import only from the rows above it, and from itself.
HOUSE = [
    ["core"],
    ["ops"],
    ["shortcuts"],
    ["safety"],
    ["tensor"],
    ["transforms", "notation", "special"],
    ["stats"],
    ["jit", "viz", "check"],
    ["autograd_mini"],
    ["nn", "__main__"],
]
ROW = {place: k for k, row in enumerate(HOUSE) for place in row}
FILES = {
    ".".join(file.relative_to(root.parent).with_suffix("").parts).removesuffix(".__init__"): file
    for root in (Path(ag.__file__).parent, Path(nn.__file__).parent)
    for file in root.rglob("*.py")
}
TREES = {module: ast.parse(file.read_text(encoding="utf-8")) for module, file in FILES.items()}


def place(module):
    return module.removeprefix("autograd_mini.").partition(".")[0]


def imports(module):
    """Each module of ours that it imports, with the name taken: also inside a function, or for type checkers."""
    package = module if FILES[module].name == "__init__.py" else module.rpartition(".")[0]
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            yield from ((alias.name, "") for alias in node.names if alias.name in FILES)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names if source in FILES else ():
                whole = f"{source}.{alias.name}"
                yield (whole if whole in FILES else source), alias.name


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def test_there_is_no_cycle():
    graph = {module: {source for source, _ in imports(module)} for module in FILES}
    assert len(list(TopologicalSorter(graph).static_order())) == len(FILES)


def test_each_place_imports_only_from_the_rows_above_it():
    pairs = {(place(module), place(source)) for module in FILES for source, _ in imports(module)}
    assert {(here, there) for here, there in pairs if here != there and ROW[there] >= ROW[here]} == set()


def test_no_folder_reads_the_private_names_of_another():
    assert [(module, name) for module in FILES for _, name in imports(module) if is_private(name)] == []
    own, read = set(), set()
    for module, tree in TREES.items():
        folder = FILES[module].parent
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef):
                own.add((folder, node.name))
            elif isinstance(node, ast.Attribute) and is_private(node.attr):
                is_own = isinstance(node.ctx, ast.Store) and getattr(node.value, "id", "") == "self"
                (own if is_own else read).add((folder, node.attr))
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                own.add((folder, node.id))
    ours = {name for _, name in own}  # The others are Python's, such as `_replace` and `_getframe`.
    assert {(folder, name) for folder, name in read - own if name in ours - {"_replace"}} == set()


def test_imports_stand_at_the_top():
    for module, tree in TREES.items():
        kinds = [type(node) for node in tree.body]
        last = max((i for i, kind in enumerate(kinds) if kind in (ast.Import, ast.ImportFrom)), default=0)
        assert not {ast.FunctionDef, ast.ClassDef} & set(kinds[:last]), module


def test_no_function_hides_a_module():
    for module in FILES:
        package, _, name = module.rpartition(".")
        if package and name != "__main__":
            importlib.import_module(module)
            assert isinstance(getattr(sys.modules[package], name), ModuleType), module


def test_importing_loads_numpy_and_nothing_heavier():
    script = """
import sys
import numpy, traceback
before = set(sys.modules)
import autograd_mini, nn
print(*sorted({name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names - {"numpy"}))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["autograd_mini", "nn"]
