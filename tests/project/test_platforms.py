"""Students' own machines: legacy code pages, few fonts, a full disk, an older llvmlite, odd installs."""

import ast
import errno
import importlib.util
import io
import os
import re
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement

import autograd_mini as ag
import nn
from autograd_mini.notation.spelling import spell_out_on, spelt
from autograd_mini.viz import layout, look
from autograd_mini.viz.files import write_whole

ROOT = Path(__file__).parents[2]
CODE_PAGES = ["cp1252", "cp949"]
LIBERATION = next(Path("/usr/share/fonts").rglob("LiberationSans-Regular.ttf"), None)
TEXTS = """
import autograd_mini as ag, nn
x = ag.Tensor([1.0, 2.0])
print(ag.explain((x * ag.tanh(x)).sum()))
print(ag.gradcheck(ag.tanh, 0.5))
print(nn.gradient_flow(nn.MLP([2, 2, 1], seed=0), [[1.0, 2.0]], [[1.0]], nn.squared_error))
print(task := nn.exercise([2, 2, 1], seed=1), task.mark(task.answers))
"""


def neuron():
    x, w = ag.Tensor(1.5), ag.Tensor(0.8)
    return ag.tanh(w * x)


def piped(encoding, *arguments, cwd=None):
    env = {**os.environ, "PYTHONIOENCODING": encoding, "MPLBACKEND": "Agg"}
    return subprocess.run([sys.executable, *arguments], env=env, cwd=cwd, capture_output=True, encoding=encoding)


@pytest.mark.parametrize("encoding", CODE_PAGES)
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["-c", TEXTS], r"(grad |∇)x = \[1.18, 1.11\]"),
        (["-m", "autograd_mini", "--help"], "where, (sigma|σ)"),
        (["-m", "autograd_mini", "exp(-x)", "x=35"], r"[d∂]y/[d∂]x = -6.31×10\^-16"),
        ([str(ROOT / "examples" / "quickstart.py")], "The (delta|δ)-recursion"),
    ],
    ids=["texts", "help", "command", "quickstart"],
)
def test_a_pipe_with_a_legacy_code_page_gets_readable_text(arguments, expected, encoding, tmp_path):
    done = piped(encoding, *arguments, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert re.search(expected, " ".join(done.stdout.split())) and "\\u" not in done.stdout


def test_errors_are_spelt_out_too():
    assert piped("cp1252", "-c", "import autograd_mini; raise ValueError('δ₁')").stderr.endswith(": delta_1\n")


def test_every_symbol_in_our_texts_has_a_spelling():
    files = [file for folder in ("autograd_mini", "nn", "examples") for file in (ROOT / folder).rglob("*.py")]
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_bytes()))]
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    constants = [node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
    symbols = {char for text in constants if isinstance(text, str) for char in text if not char.isascii()}
    assert "∇" in symbols and {char for char in symbols if "\\" in spelt(char, "ascii")} == set()


@pytest.mark.parametrize(
    ("text", "encoding", "errors", "expected"),
    [
        ("x² × café", "cp1252", "strict", "x² × café"),
        ("10¹⁵", "cp1252", "strict", "10^15"),
        ("가 v₁₅ ∇W₂ᵀ", "cp949", "strict", "가 v_15 ∇W_2^T"),
        ("ηδ₁x √x 가", "cp1252", "surrogateescape", "eta delta_1 x sqrt x \\uac00"),
        ("δ", "cp1252", "replace", "?"),
        ("δ₁", "utf-8", "strict", "δ₁"),
    ],
)
def test_a_stream_changes_only_what_it_could_not_have_written(text, encoding, errors, expected):
    stream = io.TextIOWrapper(io.BytesIO(), encoding, errors, write_through=True)
    spell_out_on(stream)
    assert stream.write(text) == len(text)
    assert (stream.buffer.getvalue().decode(encoding), stream.encoding, stream.errors) == (expected, encoding, errors)


@pytest.mark.parametrize(
    ("kind", "name"), [("draw", "a.svg"), ("draw", "a.png"), ("draw", "a.dot"), ("explain", "a.html")]
)
def test_a_save_that_fails_leaves_the_old_file(kind, name, tmp_path, monkeypatch):
    def disk_is_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    (file := tmp_path / name).write_text("old")
    monkeypatch.setattr(os, "fsync", disk_is_full)
    with pytest.raises(OSError, match=f"No space left.*{name}"):
        getattr(ag, kind)(neuron()).save(file)
    assert (file.read_text(), list(tmp_path.iterdir())) == ("old", [file])


@pytest.mark.skipif(os.name != "posix", reason="it makes a link")
def test_a_save_keeps_links_and_permissions(tmp_path):
    (file := tmp_path / "file").touch(0o600)
    (link := tmp_path / "link").symlink_to(file)
    write_whole(link, "δ\n")
    assert (link.is_symlink(), file.read_bytes(), file.stat().st_mode & 0o777) == (True, "δ\n".encode(), 0o600)


@pytest.mark.skipif(LIBERATION is None, reason="the Liberation fonts are not installed")
def test_with_only_liberation_fonts_the_symbols_are_drawn_from_dejavu(tmp_path, monkeypatch):
    (only := tmp_path / "only.conf").write_text(f"<fontconfig><dir>{LIBERATION.parent}</dir></fontconfig>")
    monkeypatch.setenv("FONTCONFIG_FILE", str(only))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    graph = look.blank("symbols")
    graph.node("a", f"<{look.span('∇W₁ = δ ⊙ zᵀ')}{look.span('∇W₂', bold=True)}>")

    def fonts():  # A PDF names its fonts, and is drawn by the same code as a PNG.
        return set(re.findall(rb"/FontName /\w+\+([\w-]+)", layout.render(graph.source, "pdf")))

    assert fonts() == {b"DejaVuSans", b"DejaVuSans-Bold"}
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert {name[:10] for name in fonts()} == {b"Liberation"}


def test_graphviz_gets_one_font_and_a_browser_gets_a_choice():
    for drawing in (ag.draw(neuron()), nn.draw_network(nn.MLP([2, 2], seed=0), [1, 2], [0, 1], nn.squared_error)):
        assert look.FONT in drawing.source and not re.search('fontname="[^"]*,', drawing.source)
        assert set(re.findall('font-family="([^"]*)"', drawing.svg())) == {"DejaVu Sans,Verdana,sans-serif"}


def test_a_notebook_gets_a_picture_for_each_of_its_viewers():
    formatter = pytest.importorskip("IPython.core.formatters").DisplayFormatter()
    data, metadata = formatter.format(ag.draw(ag.Tensor(1.0) * 2))
    assert {"image/svg+xml", "image/png", "application/pdf"} < data.keys()
    width = int(re.match(r'<svg width="(\d+)"', data["image/svg+xml"])[1])
    assert metadata["image/png"]["width"] == pytest.approx(width, abs=2)


def test_a_wide_picture_takes_the_width_of_its_cell():
    tag = ag.draw(nn.MLP([2, 4, 1], seed=0)([1, 2]))._repr_svg_().partition(">")[0]
    assert "viewBox" in tag and "width=" not in tag


def test_packages_in_a_folder_that_was_added_to_sys_path_draw(tmp_path):
    venv.create(tmp_path, symlinks=os.name == "posix")
    python = Path(sysconfig.get_path("scripts", "venv", {"base": tmp_path})) / "python"
    folders = [str(Path(importlib.util.find_spec(name).origin).parents[1]) for name in ("autograd_mini", "pygraphviz")]
    script = f"import sys; sys.path += {folders}; import autograd_mini as ag; print(ag.draw(ag.Tensor(1.0)).svg()[:4])"
    done = subprocess.run([python, "-I", "-c", script], env={**os.environ, "PATH": ""}, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("<svg\n", "")


@pytest.mark.parametrize(
    ("system", "machine", "wanted"),
    [
        ("linux", "x86_64", {"llvmlite", "pygraphviz"}),
        ("darwin", "arm64", {"llvmlite", "pygraphviz"}),
        ("darwin", "x86_64", {"pygraphviz"}),
        ("win32", "AMD64", {"llvmlite", "pygraphviz"}),
        ("win32", "ARM64", set()),
    ],
)
def test_no_platform_is_asked_for_what_it_would_have_to_build(system, machine, wanted):
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["dependencies"]
    place = {"sys_platform": system, "platform_machine": machine}
    needs = {need.name for need in map(Requirement, listed) if not need.marker or need.marker.evaluate(place)}
    assert needs & {"llvmlite", "pygraphviz"} == wanted


@pytest.mark.skipif(importlib.util.find_spec("numba") is None, reason=".ci/run gives numba a venv of its own")
@pytest.mark.parametrize("order", ["ours, theirs", "theirs, ours"])
def test_numba_and_jit_both_compile_in_one_process(order):
    script = f"""
import numpy as np, autograd_mini as ag
from autograd_mini.jit.compile import native

def ours(k):
    return ag.jit(ag.grad(lambda x: (k * ag.tanh(x)).sum()))(np.ones(3))[0]

def theirs(k):
    import numba
    return numba.njit(lambda x: k * (1 - np.tanh(x) ** 2))(np.ones(3))[0]

print(*[float(f(k)) for k in (1.0, 2.0) for f in ({order})])
assert native.host() is not None
"""
    done = piped("utf-8", "-c", script)
    assert (done.returncode, done.stderr) == (0, "")
    assert [*map(float, done.stdout.split())] == pytest.approx(np.array([1, 1, 2, 2]) / np.cosh(1) ** 2)
