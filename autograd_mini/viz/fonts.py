"""Lend Graphviz the DejaVu Sans that comes with matplotlib.

Some Linux machines, such as Colab's, have only Liberation fonts, which lack ∇, ⊙, ᵀ and subscripts.
"""

import contextlib
import html
import importlib.util
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

# Matplotlib's other fonts are kept out: one of them claims every character, and draws it as a box.
CONFIGURATION = """<?xml version="1.0"?>
<fontconfig>
  <include ignore_missing="yes">{usual}</include>
  <dir>{folder}</dir>
  <cachedir prefix="xdg">fontconfig</cachedir>
  <selectfont>
    <rejectfont><glob>{folder}/*</glob></rejectfont>
    <acceptfont><glob>{folder}/DejaVuSans.ttf</glob><glob>{folder}/DejaVuSans-*.ttf</glob></acceptfont>
  </selectfont>
</fontconfig>
"""


@contextlib.contextmanager
def environment() -> Iterator[dict[str, str] | None]:
    """The environment for a process that is to see that font beside the machine's own, or None to keep ours."""
    found = importlib.util.find_spec("matplotlib")
    if sys.platform in ("darwin", "win32") or not (found and found.origin):
        yield None
        return
    folder = Path(found.origin).with_name("mpl-data") / "fonts" / "ttf"
    usual = os.environ.get("FONTCONFIG_FILE", "fonts.conf")
    with tempfile.NamedTemporaryFile(suffix=".conf", buffering=0) as file:
        file.write(CONFIGURATION.format(usual=html.escape(usual), folder=html.escape(str(folder))).encode())
        yield {**os.environ, "FONTCONFIG_FILE": file.name}
