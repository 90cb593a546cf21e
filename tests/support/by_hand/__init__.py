"""Right backward passes in many styles, all model-written. Each file's `check(ag, **options)` checks it."""

import importlib.util
from pathlib import Path

import autograd_mini as ag


def load(name, folder, *changes):
    """A copy of a program in `folder`, with each (old, new) replacement made."""
    text = Path(__file__).with_name(f"{name}.py").read_text(encoding="utf-8")
    for old, new in changes:
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    return run(text, folder / f"{name}.py")


def run(text, file):
    file.write_text(text, encoding="utf-8")
    module = importlib.util.module_from_spec(importlib.util.spec_from_file_location(file.stem, file))
    exec(compile(text, str(file), "exec"), vars(module))
    return module


def repaired(report, file):
    """The file's text with the report's edits made, as a student would make them."""
    lines = Path(file).read_text(encoding="utf-8").split("\n")
    for edit in report.edits:
        assert (edit.file, lines[edit.line - 1]) == (str(file), edit.old)
        lines[edit.line - 1] = edit.new
    return "\n".join(lines)


def checked(name, folder, *changes, **options):
    return load(name, folder, *changes).check(ag, **options)
