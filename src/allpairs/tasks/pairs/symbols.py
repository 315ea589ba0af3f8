"""The 18 symbols, as random strokes on a patch. The order of the draws is part of the task's version."""

import numpy as np

from allpairs.kernels.jit import Record, inlined
from allpairs.kernels.rng import coin, uniform
from allpairs.tasks.pairs.angles import TURN, on_circle
from allpairs.tasks.pairs.patch import Point, circle, line

SYMBOL_NAMES = (
    "circle", "line", "cross", "angle", "3-star", "theta", "phi", "2-circle", "circle-3star",
    "box", "box-diagonal", "barbell", "dot-line", "z", "triangle-lid", "dot-mid-line", "hourglass", "triangle",
)  # fmt: skip
(
    CIRCLE, LINE, CROSS, ANGLE, STAR, THETA, PHI, TWO_CIRCLE, CIRCLE_STAR,
    BOX, BOX_DIAGONAL, BARBELL, DOT_LINE, Z, TRIANGLE_LID, DOT_MID_LINE, HOURGLASS, TRIANGLE,
) = range(len(SYMBOL_NAMES))  # fmt: skip

# These symbols are paths through four points on a circle; -1 ends a path.
_PATHS = np.full((len(SYMBOL_NAMES), 7), -1, np.int8)
_PATHS[BOX, :5] = 0, 1, 2, 3, 0
_PATHS[BOX_DIAGONAL, :6] = 0, 1, 2, 3, 0, 2
_PATHS[Z, :4] = 0, 1, 3, 2
_PATHS[TRIANGLE_LID, :5] = 0, 1, 2, 3, 1
_PATHS[HOURGLASS, :5] = 0, 1, 3, 2, 0


@inlined
def _inset(patch: Record, margin: int) -> int:
    return uniform(patch, margin, patch.side - 1 - margin)


@inlined
def _inner_point(patch: Record, margin: int) -> Point:
    return _inset(patch, margin), _inset(patch, margin)


@inlined
def _at(along: int, across: int, vertical: bool) -> Point:
    return (along, across) if vertical else (across, along)


@inlined
def _edge_to_edge(patch: Record, margin: int, vertical: bool) -> None:
    line(patch, _at(0, _inset(patch, margin), vertical), _at(patch.side - 1, _inset(patch, margin), vertical))


@inlined
def _angle(patch: Record) -> None:
    corner = _inner_point(patch, 4)
    for vertical in (True, False):
        line(patch, _at(coin(patch) * (patch.side - 1), _inset(patch, 4), vertical), corner)


@inlined
def _spokes(patch: Record, hub: Point) -> None:
    unused = uniform(patch, 0, 3)
    for spoke in range(3):
        edge = spoke + (spoke >= unused)
        line(patch, _at((edge & 1) * (patch.side - 1), _inset(patch, 3), edge < 2), hub)


@inlined
def _bar(patch: Record, centre: Point, radius: int, vertical: bool) -> None:
    middle = centre[0] + uniform(patch, -1, 1), centre[1] + uniform(patch, -1, 1)
    along, across = _at(centre[0], centre[1], vertical)
    for direction in (-1, 1):
        end = min(max(along + direction * (radius + uniform(patch, 0, 3)), 0), patch.side - 1)
        line(patch, middle, _at(end, across + uniform(patch, -(radius // 2), radius // 2), vertical))


@inlined
def _ringed(patch: Record, symbol: int) -> None:
    row, column = _inner_point(patch, 5)
    radius = min(row, column, patch.side - 1 - row, patch.side - 1 - column)
    while radius > 4 and coin(patch):
        radius -= 1
    circle(patch, (row, column), radius)
    if symbol == TWO_CIRCLE:
        circle(patch, on_circle(2 * row, 2 * column, radius, uniform(patch, 0, TURN - 1)), uniform(patch, 3, radius))
    elif symbol == CIRCLE_STAR:
        _spokes(patch, (row + uniform(patch, -2, 3), column + uniform(patch, -2, 3)))
    else:
        _bar(patch, (row, column), radius, symbol == PHI)


@inlined
def _dot(patch: Record, centre: Point) -> None:
    for row in range(centre[0] - 1, centre[0] + 2):
        line(patch, (row, centre[1] - 1), (row, centre[1] + 1))


@inlined
def _half_to_even(twice: int) -> int:
    return (twice >> 1) + (twice & (twice >> 1) & 1)


@inlined
def _stick(patch: Record, symbol: int, start: Point, end: Point) -> None:
    line(patch, start, end)
    if symbol == DOT_MID_LINE:
        _dot(patch, (_half_to_even(start[0] + end[0]), _half_to_even(start[1] + end[1])))
    else:
        _dot(patch, start)
    if symbol == BARBELL:
        _dot(patch, end)


@inlined
def _orbiting(patch: Record, symbol: int) -> None:
    side = patch.side
    radius, heading = uniform(patch, side // 4, side // 3), uniform(patch, 0, TURN - 1)

    def point(turned: int) -> Point:
        return on_circle(side, side, radius, heading + turned)

    if symbol in (BARBELL, DOT_LINE, DOT_MID_LINE):
        _stick(patch, symbol, point(0), point(TURN // 2))
    elif symbol == TRIANGLE:
        apex = point(0)
        left = point(uniform(patch, TURN // 8, 3 * TURN // 8 - 1))
        right = point(-uniform(patch, TURN // 8, 3 * TURN // 8 - 1))
        for start, end in ((apex, left), (left, right), (right, apex)):
            line(patch, start, end)
    else:
        spread = uniform(patch, TURN // 16, TURN // 8 - 1)
        corners = point(spread), point(-spread), point(TURN // 2 + spread), point(TURN // 2 - spread)
        step = 1
        while _PATHS[symbol, step] >= 0:
            line(patch, corners[_PATHS[symbol, step - 1]], corners[_PATHS[symbol, step]])
            step += 1


@inlined
def draw_symbol(patch: Record, symbol: int) -> None:
    """Start a new patch, and list on it the strokes of a random form of `symbol`."""
    patch.side, patch.count, patch.adds = uniform(patch, 15, 18), 0, symbol >= STAR
    if symbol == CIRCLE:
        circle(patch, _inner_point(patch, 4), uniform(patch, 4, patch.side // 2 - 1))
    elif symbol == LINE:
        _edge_to_edge(patch, 1, coin(patch) == 1)
    elif symbol == CROSS:
        _edge_to_edge(patch, 3, True)
        _edge_to_edge(patch, 3, False)
    elif symbol == ANGLE:
        _angle(patch)
    elif symbol == STAR:
        _spokes(patch, _inner_point(patch, 4))
    elif symbol <= CIRCLE_STAR:
        _ringed(patch, symbol)
    else:
        _orbiting(patch, symbol)
