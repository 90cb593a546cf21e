"""Pictures and explanations of a tape.

`reading` turns a tape into a `picture`, with the help of `tidying`, `fusing`, `names` and `folding`. From there
`dot` and `layout` make a file, `steps` makes a derivation, and `page` makes a page to step through.
"""

from .drawing import Drawing, draw
from .explanation import Explanation, explain

__all__ = ["Drawing", "Explanation", "draw", "explain"]
