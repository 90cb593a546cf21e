"""Have Graphviz lay out and render DOT, in a process of its own.

In ours it would hold the GIL, ignore Ctrl-C, write font warnings to stderr, and take us down if it crashed.
"""

import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

from . import fonts, look

SECONDS = 60
PNG_DPI = 144
CANNOT_LOAD = 3

CHILD = f"""
import sys
sys.path.append(sys.argv[2])
try:
    import pygraphviz
except ImportError as error:
    print(error, file=sys.stderr)
    sys.exit({CANNOT_LOAD})
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
if sys.argv[1] == "png":
    graph.graph_attr.update(dpi="{PNG_DPI}", size="60,60")
sys.stdout.buffer.write(graph.draw(format=sys.argv[1], prog=graph.graph_attr.get("layout") or "dot"))
"""


def render(source: str, format: str) -> bytes:
    """The picture as "svg", "png" or "pdf"."""
    picture = _rendered(source, format)
    if format == "svg":  # It may be opened on a machine with other fonts.
        return picture.replace(f'font-family="{look.FONT}"'.encode(), f'font-family="{look.FONTS}"'.encode())
    return picture


def _rendered(source: str, format: str) -> bytes:
    advice = "Run `pip install 'pygraphviz>=2'`, or install Graphviz."
    if (found := importlib.util.find_spec("pygraphviz")) and found.origin:
        # The child is told where pygraphviz is, because our sys.path may have been changed since we started.
        done = _run([sys.executable, "-P", "-S", "-c", CHILD, format, str(Path(found.origin).parents[1])], source)
        if done.returncode != CANNOT_LOAD:
            return _output(done)
        advice = (
            f"pygraphviz could not be loaded ({_last_line(done)}). Install the library that it names (on Debian, "
            "`apt install libx11-6 libglib2.0-0`), or install Graphviz."
        )
    if (dot := shutil.which("dot")) is None:
        raise ImportError(f"Laying out a picture needs Graphviz. {advice} Saving as .dot needs neither.")
    return _output(_run([dot, f"-T{format}", *[f"-Gdpi={PNG_DPI}", "-Gsize=60,60"] * (format == "png")], source))


def _run(command: list[str], source: str) -> subprocess.CompletedProcess[bytes]:
    try:
        with fonts.environment() as env:
            return subprocess.run(command, input=source.encode(), capture_output=True, timeout=SECONDS, env=env)
    except subprocess.TimeoutExpired:
        raise TimeoutError(f"Graphviz was stopped after {SECONDS} s. Lower max_cards, to fold more.") from None


def _output(done: subprocess.CompletedProcess[bytes]) -> bytes:
    if done.returncode or not done.stdout:
        raise RuntimeError(f"Graphviz could not draw this: {_last_line(done)}. Save it as .dot to see what it got.")
    return done.stdout


def _last_line(done: subprocess.CompletedProcess[bytes]) -> str:
    return done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or f"exit status {done.returncode}"
