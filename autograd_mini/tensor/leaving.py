"""Refuse a conversion that would lose the gradient, and name what the user wrote."""

import dis
import linecache
import sys
import sysconfig
from types import FrameType

import numpy as np

from ..core import Value
from ..ops.user_code import is_ours
from ..ops.values import is_recorded, value_of
from .storage import Stored

BY_VALUE = "To leave the tape on purpose, ask for the value with .item() or .data."
NOT_UFUNCS = ("logsumexp", "softmax", "log_softmax", "polygamma", "multigammaln")


def leave_tape(t: Stored, how: str) -> Value:
    """The value, for a conversion that is allowed only where no gradient could be lost."""
    if is_recorded(t):
        raise TypeError(_refusal(how))
    t.note_exit(how)
    return value_of(t)  # type: ignore[no-any-return]


def is_installed(file: str) -> bool:
    """Whether a file belongs to Python itself or to an installed package."""
    return "site-packages" in file or "dist-packages" in file or file.startswith(sysconfig.get_path("stdlib"))


def _refusal(how: str) -> str:
    frame, library = sys._getframe(), None
    while frame.f_back and (is_ours(frame.f_globals) or is_installed(frame.f_code.co_filename)):
        library = library if is_ours(frame.f_globals) else frame
        frame = frame.f_back
    written, name = _what_ran(frame)
    if library is not None:
        package = str(library.f_globals.get("__name__")).partition(".")[0]
        written = written or f"{package}'s {library.f_code.co_name}"
        cause = f"hands a tensor to {package}, which turns it into plain numbers"
        cure = "Write that formula with NumPy or `ag` functions, or make it an op with ag.primitive."
        cure = "Write ag.matmul(frame, t) for `frame @ t`." if name in ("@", "dot") else cure
        cure = _scipy_cure(str(library.f_globals.get("__name__")), library.f_code.co_name) or cure
    elif name == "[]=":
        written, cause = written or "array[i] = t", "writes a tensor into a plain array"
        cure = (
            "Collect the parts in a list and np.stack them, or make the array a tensor first: "
            "ag.Tensor(np.zeros(shape), requires_grad=False)."
        )
    else:
        written, cause = written or (f"{name}(t)" if name.isidentifier() else how), "turns a tensor into plain numbers"
        cure = _cure(name)
    return f"`{written}` {cause}. That would take it off the tape, and its gradient would be lost. {cure} {BY_VALUE}"


def _scipy_cure(module: str, function: str) -> str | None:
    if module.startswith("scipy.special") and function in NOT_UFUNCS:
        return f"Write ag.special.{function}, which takes the same arguments."
    if module.startswith("scipy.stats"):
        return "For a distribution, use ag.stats: ag.stats.norm.logpdf for scipy.stats.norm.logpdf."
    if module.startswith("scipy.sparse._"):
        return "Write ag.matmul(S, t) for `S @ t`."
    return None


def _cure(name: str) -> str:
    if name == "dot":
        return "A plain array's .dot does not know tensors: write `X @ t` or np.dot(X, t)."
    if "array" in name:
        return "Use the tensor as it is, or write ag.asarray or np.stack for a list of them."
    if name != "float" and isinstance(getattr(np, name, None), np.ufunc):
        return f"Write ag.{name}(t) or np.{name}(t)."
    return "Use the `ag` function: ag.exp for math.exp, and ag.stack for np.array."


def _what_ran(frame: FrameType) -> tuple[str, str]:
    """The source of the expression that a frame is at, if there is any, and the name of what it calls."""
    *before, now = (i for i in dis.get_instructions(frame.f_code) if i.offset <= frame.f_lasti)
    first, last, start, end = now.positions or (None,) * 4
    line = linecache.getline(frame.f_code.co_filename, first or 0, frame.f_globals)
    if now.opname in ("STORE_SUBSCR", "STORE_SLICE"):
        return line.strip()[:80], "[]="
    text = line.encode()[start:end].decode(errors="replace").strip()[:80] if first == last else ""
    # The function's name is the last thing loaded that starts where the call does.
    loads = [i for i in before if i.opname.startswith("LOAD") and i.positions and i.positions[::2] == (first, start)]
    return text, str(loads[-1].argval) if "CALL" in now.opname and loads else now.argrepr
