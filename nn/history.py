"""What `fit` returns."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass
class History:
    """The mean loss a sample in each epoch, without the penalty. `val_loss` is empty if there was no validation."""

    loss: list[float] = field(default_factory=list)
    val_loss: list[float] = field(default_factory=list)
