"""Save a file whole, or not at all."""

import os
import secrets
import shutil
from pathlib import Path


def write_whole(path: str | os.PathLike[str], data: bytes | str) -> None:
    """Write bytes, or text as UTF-8. If that fails or is interrupted, a file already at `path` stays as it was."""
    content = data.encode() if isinstance(data, str) else data
    target = Path(path).resolve()  # Through a link, so that the link survives.
    if target.exists() and not target.is_file():  # A pipe or a device must not be replaced by a file.
        target.write_bytes(content)
        return
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)
    except OSError as error:  # It would name the draft, which the user never heard of.
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)
