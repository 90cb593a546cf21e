"""Keep what is safe to keep between uses of a library's own function, such as the step of `nn.fit`."""

import contextlib
from collections import deque
from collections.abc import Iterator
from typing import Any

from .function import Compiled
lazy from .run.version import Version

MOST_KEPT, MOST_BYTES = 16, 256 * 2**20


class Shelf:
    """A trace in which anyone else's code took part is not kept, but its machine code is."""

    def __init__(self) -> None:
        self.versions: list[Version] = []
        self.kernels: deque[object] = deque(maxlen=MOST_KEPT)

    @contextlib.contextmanager
    def lent_to(self, function: Compiled[..., Any]) -> Iterator[None]:
        function.versions = list(self.versions)
        try:
            yield
        finally:
            self.kernels += [version.executable.codes for version in function.versions if not version.is_all_ours]
            ours = [version for version in function.versions if version.is_all_ours][:MOST_KEPT]
            while sum(version.nbytes for version in ours[1:]) > MOST_BYTES:
                ours.pop()
            self.versions = ours
