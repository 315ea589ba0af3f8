"""The question of an N-K task in words, for a person or a language model."""

from allpairs.errors import AllPairsError
from allpairs.limits import MAX_QUESTION_PIXELS
from allpairs.tasks import AllPairs, Task, Variant, alphabet_of
from allpairs.tasks.pairs.alphabets import PAPER, Digits

QUESTION = "Does every symbol have a partner?"
RULE = (
    "Partners are two symbols of the same type, and no symbol can be in two pairs. So the answer is yes if each type "
    "occurs an even number of times (0, 2, 4, …), and no if any type occurs an odd number of times."
)
_SHAPES = {
    "circle": "a circle, of which a part may be cut off",
    "line": "one straight line",
    "cross": "two lines that cross",
    "angle": "two lines that meet at their ends",
    "3-star": "three lines from one point",
    "theta": "a circle with a roughly horizontal line through it",
    "phi": "a circle with a roughly vertical line through it",
    "2-circle": "two circles that overlap",
    "circle-3star": "a circle on top of a 3-star",
    "box": "a rectangle",
    "box-diagonal": "a rectangle with one diagonal",
    "barbell": "a line with a dot at each end",
    "dot-line": "a line with a dot at one end",
    "z": "a zigzag of three lines",
    "triangle-lid": "a triangle with a further line from one corner",
    "dot-mid-line": "a line with a dot in its middle",
    "hourglass": "two triangles that meet at their tips",
    "triangle": "a triangle",
}
_CORRUPTIONS = {"noise": " Ignore the noise.", "clutter": " Stray marks, much shorter than a symbol, do not count."}


def askable(task: Task) -> AllPairs:
    if not isinstance(task, AllPairs):
        raise AllPairsError(f"only an N-K task such as 4-4 can be put as a question, not {task.name}")
    return task


def refuse_too_many(task: Task, count: int) -> None:
    """All of them are held in one page or log."""
    if count > (most := MAX_QUESTION_PIXELS // task.size**2):
        raise AllPairsError(f"on a canvas of {task.size} pixels, at most {most:,} scenes can be put as questions")


def scene_in_words(task: AllPairs) -> str:
    """What the image holds, and what counts as one type."""
    symbols = alphabet_of(task)
    if symbols == PAPER:
        sameness = "Symbols of one type differ in size, slant and proportions; only the kind of shape matters."
        sameness += " Only theta and phi are told apart by their direction." * ("phi" in task.type_names)
    elif isinstance(symbols, Digits):
        sameness = "They are handwritten digits. Two are of one type if they are the same digit, in any handwriting."
    elif symbols.fixed:
        sameness = "Symbols of one type may differ in style, size and slant."
    else:
        sameness = "Two are of one type if they are the same figure, at any angle and size. Each scene has new figures."
    ignored = _CORRUPTIONS.get(Variant.of(task).corruption or "", "")
    return f"The scene shows {task.objects} light symbols on a dark background. {sameness}{ignored}"


def types_in_words(task: AllPairs) -> dict[str, str]:
    """Each type's name, with its shape if we can say it. Empty if each scene has new types."""
    symbols = alphabet_of(task)
    return {name: _SHAPES[name] if symbols == PAPER else "" for name in task.type_names if symbols.fixed}
