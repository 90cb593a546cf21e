"""What the user holds.

`storage` keeps a tensor's value and gradient, `recording` puts its ops on the tape, and `writes` changes it in place.
`methods` and `protocols` make it act like an array, and `tensor` puts these together.
"""

from .context import no_grad, scope
from .records import Record, tape
from .tensor import Tensor
from .updates import update

__all__ = ["Record", "Tensor", "no_grad", "scope", "tape", "update"]
