import subprocess
import sys

import pytest

from autograd_mini.__main__ import main


def test_the_command_prints_the_derivation_and_writes_files(tmp_path):
    command = [sys.executable, "-m", "autograd_mini", "tanh(w*x + b)", "w=0.8", "-o", "steps.html", "x=1.5", "b=0.3"]
    done = subprocess.run([*command, "-o", "graph.svg"], cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.endswith("Gradients\n  ∂y/∂w = 0.271\n  ∂y/∂x = 0.145\n  ∂y/∂b = 0.181\n")
    assert all("y = tanh(v₂)" in (tmp_path / name).read_text(encoding="utf-8") for name in ("steps.html", "graph.svg"))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["2*x^2 + 1", "x=3"], "∂y/∂x = 12\n"),
        (["-x^2", "x=-3"], "∂y/∂x = 6\n"),
        (["-h*h", "h=1/4"], "∂y/∂h = −0.5\n"),
        (["c = a + b; d = b + 1; e = c*d", "a=2", "b=1", "--wrt", "b"], "e → d → b:  3 × 1 = 3\n"),
        (["z = x; z*pi", "x=2"], "∂y/∂x = 3.14\n"),
        (["sum(W.T @ x[0:2])", "W=[[1, 2], [3, 4]]", "x=[1, 1, 1]"], "∇x = [3, 7, 0]\n"),
        (["sum(max(A, axis=-1))", "A=[[1, 2], [4, 3]]"], "∇A = [[0, 1], [1, 0]]\n"),
        (["where(x > 0, x, 2*x)", "x=-1"], "∂y/∂x = 2\n"),
        (["max(x, 0)", "x=-2"], "y = maximum(x, 0) = maximum(−2, 0) = 0\n"),
        (["max(0, x)", "x=2"], "∂y/∂x = 1\n"),
        (["min(z, w, 5)", "z=2", "w=1"], "∂y/∂z = 0\n  ∂y/∂w = 1\n"),
        (["(w*x - y)^2", "w=200", "x=5.5", "y=1104"], "1100 − 1104 = −4\n"),
        (["x/3", "x=1", "--digits", "5"], "∂y/∂x = 0.33333\n"),
        (["e^x", "x=1"], "y = exp(x) ="),
        (["e^x", "e=2", "x=3"], "y = e^x = 2³ = 8"),
        (["x² + x⁻¹", "x=1"], "∂y/∂x = 1\n"),
        (["p = softmax(s); L = -log(p[y])", "s=[1, 2, 3]", "y=2"], "∇s = [0.09, 0.245, −0.335]\n"),
        (["sum(A[[0, 1], y])", "A=[[1, 2], [3, 4]]", "y=[1, 0]"], "∇A = [[0, 1], [1, 0]]\n"),
        (["-log(softmax(z)[y])", "z=[1, 2, 3]", "y=2"], "  out = −"),
        (["z[y] * z[out]", "z=[1, 2]", "y=0", "out=1"], "  out2 = "),
        (["sum(reshape(A, (1,4))[0,1:])", "A=[[1,2],[3,4]]"], "∇A = [[0, 1], [1, 1]]\n"),
        (["sum(tile(x, (100, 100)))", "x=1"], "∇x = 10000\n"),
        (["ln(x)", "x=-1"], "y: NaN starts here\n"),
        (["x * 9^9^9^9", "x=1"], "∂y/∂x = ∞\n"),
    ],
)
def test_formulas(arguments, expected, capsys):
    assert main(arguments) == 0
    out, err = capsys.readouterr()
    assert expected in out and not err


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([], "required"),
        ([""], "no variable"),
        (["1 + 2"], "no variable"),
        (["[x, x]", "x=1"], "several results"),
        (["x + z", "x=1"], "z has no value"),
        (["x", "x=1", "q=2"], "does not use q"),
        (["x", "x"], "name=value"),
        (["x", "x=one"], "one has no value"),
        (["x", "x=1", "x=2"], "twice"),
        (["x", "x=[[1], [2, 3]]"], "different lengths"),
        (["w*x", "w=0,8", "x=1"], "with a point"),
        (["w*x", "w=0,08", "x=1"], "with a point"),
        (["w*x", "w=(0,8)", "x=1"], "with a point"),
        (["w = 0,8; w*x", "x=1"], "with a point"),
        (["x*0,8", "x=1"], "with a point"),
        (["tanh(x*(0,8))", "x=1"], "with a point"),
        (["sum(broadcast_to(x,(100000,100000)))", "x=1"], "limit"),
        (["sum(x)", "x=tile(1, (100000, 100000))"], "limit"),
        (["sum(repeat(x, 10000000000))", "x=1"], "limit"),
        (["diff(x, 10000000000)", "x=[1, 2]"], "limit"),
        (["sum(pad(x, 10000000000))", "x=[1]"], "limit"),
        (["a = tile(x, (9000, 1, 1)); where(a > 0, a.T, reshape(a, (-1, 1)))", "x=1"], "limit"),
        (["a = [1, 1]; b = [a, a]; x * [" + "b," * 3000 + "]", "x=1"], "limit"),
        (["2x", "x=1"], "2*x"),
        (["lambda*x", "lambda=.1", "x=1"], "reserved word"),
        (["√x", "x=1"], "sqrt(x)"),
        (["|x|", "x=1"], "abs(x)"),
        (["logsumexp(x, 0)", "x=1"], "axis=0"),
        (["x[i]", "x=[1, 2]", "i=0.5"], "whole number"),
        (["x", "x=1", "--digits", "0"], "1 to 15"),
        (["tanh(x", "x=1"], "brackets"),
        (["tahn(x)", "x=1"], "Did you mean"),
        (["x(x + 1)", "x=1"], "x*(...)"),
        (["tanh(x, x)", "x=1"], "takes 1"),
        (["sigmoid()", "x=1"], "cannot compute"),
        (["x + z", "x=[1, 2]", "z=[1, 2, 3]"], "shapes"),
        (["x[5]", "x=[1, 2]"], "out of bounds"),
        (["x; x", "x=1"], "not a step"),
        (["import math"], "not a step"),
        (["print(x)", "x=1"], "no function print"),
        (["x.data", "x=1"], "not allowed"),
        (["(lambda: x)()", "x=1"], "not allowed"),
        (["x * 'a'", "x=1"], "not allowed"),
        (["x" + "+x" * 4000, "x=1"], "too deeply"),
        (["x" + "+x" * 9000, "x=1"], "limit"),
        (["x", "x=1", "--wrt", "w"], "not one of"),
        (["x", "x=1", "-o", "steps.doc"], ".html"),
        (["x", "x=1", "-o", "no/such/folder/steps.svg"], "no folder"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(arguments, expected, capsys):
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    out, err = capsys.readouterr()
    assert (stop.value.code, out, err.count("\n")) == (2, "", 1)
    assert expected in err
