"""The step-through page: one finished picture, and a list of frames that say how much of it to show.

| file | job |
|---|---|
| `assembly.py` | puts picture, frames, style and scripts into one file |
| `story.py` | the frames, and their words |
| `questions.py`, `mistakes.py` | what the quiz asks, and the wrong answers that it knows |
| `picture.js` | hides what has not been computed yet |
| `camera.js`, `gestures.js` | the part of the picture that is in view |
| `map.js`, `inset.js` | the part that is not |
| `words.js` | the caption |
| `marking.js`, `quiz.js` | reads and judges an answer; asks for it |
| `stepper.js` | joins those to the buttons and keys |
"""

from .assembly import document

__all__ = ["document"]
