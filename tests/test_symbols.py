import itertools

import numba
import numpy as np
import pytest
from conftest import reference
from scipy.stats import ks_2samp
from skimage.draw import circle_perimeter_aa, line_aa

import allpairs
from allpairs.tasks.pairs import patch as patches
from allpairs.tasks.pairs.symbols import SYMBOL_NAMES


@numba.njit
def painted(patch, lines, circles, canvas):
    for r0, c0, r1, c1 in lines:
        patches.line(patch, (r0, c0), (r1, c1))
    for row, column, radius in circles:
        patches.circle(patch, (row, column), radius)
    patches.paint(patch, canvas, 0, 0)


def ours(side=18, lines=(), circles=(), adds=True):
    patch, canvas = np.zeros(1, patches.PATCH), np.zeros((20, 20), np.uint8)
    patch["side"], patch["adds"] = side, adds
    painted(patch[0], np.array(lines, int).reshape(-1, 4), np.array(circles, int).reshape(-1, 3), canvas)
    return canvas


def oracle(side=18, lines=(), circles=(), adds=True):
    canvas = np.zeros((20, 20))
    strokes = [line_aa(*line) for line in lines] + [circle_perimeter_aa(*each, shape=(side, side)) for each in circles]
    for rows, columns, values in strokes:
        canvas[rows, columns] = values + adds * canvas[rows, columns]
    return np.rint(255 * canvas.clip(0, 1))


def test_every_line_equals_scikit_images():
    for down, right in itertools.product(range(-17, 18), repeat=2):
        line = max(-down, 0), max(-right, 0), max(down, 0), max(right, 0)
        assert (ours(lines=[line]) == oracle(lines=[line])).all(), line
        assert (line_aa(*line)[2] > 0).all()  # which the collision masks rely on


def test_every_circle_equals_scikit_images_wherever_the_patch_cuts_it():
    for side, radius, row, column in itertools.product((15, 18), range(3, 9), range(18), range(18)):
        strokes = {"side": side, "circles": [(row, column, radius)]}
        assert (ours(**strokes) == oracle(**strokes)).all(), strokes


@pytest.mark.parametrize("adds", [True, False])
def test_strokes_add_before_rounding_or_replace(adds):
    lines = np.random.default_rng(0).integers(18, size=(300, 3, 4)).tolist()
    differences = np.array([ours(lines=each, adds=adds) - oracle(lines=each, adds=adds) for each in lines])
    assert np.abs(differences).max() <= adds and np.count_nonzero(differences) <= 3  # sums on an exact half


@pytest.fixture(scope="module")
def symbols():
    return allpairs.task("symbols").batch(600_000)


def forms(images):
    lit = images > 0
    tops, lefts = lit.any(2).argmax(1), lit.any(1).argmax(1)
    corners = {(image.tobytes(), top, left) for image, top, left in zip(images, tops, lefts, strict=True)}
    return {
        np.roll(np.frombuffer(raw, np.uint8).reshape(20, 20), (-top, -left), (0, 1)).tobytes()
        for raw, top, left in corners
    }


def test_counts_of_forms_match_the_authors_and_no_form_has_two_types(symbols):
    complete = {"circle": 165, "line": 224, "barbell": 86, "dot-line": 172, "dot-mid-line": 114}
    nearly = {"box": 511, "box-diagonal": 554, "z": 556, "triangle-lid": 1097, "hourglass": 553}
    found = {name: forms(symbols.images[symbols.labels == SYMBOL_NAMES.index(name)]) for name in complete | nearly}
    assert {name: len(found[name]) for name in complete} == complete
    assert {name: len(found[name]) for name in nearly} == pytest.approx(nearly, rel=0.05)
    assert len(set().union(*found.values())) == sum(map(len, found.values()))


def statistics(images):
    ink = images.astype(float)
    rows, columns = np.indices(images.shape[1:])
    moments = [
        (ink * weight).sum((1, 2)) / ink.sum((1, 2)) for weight in (rows, columns, rows**2, columns**2, rows * columns)
    ]
    return [ink.sum((1, 2)), (images > 0).sum((1, 2)), (images == 255).sum((1, 2)), *np.round(moments, 6)]


def least_p_value(first, second):
    return min(
        ks_2samp(a, b, method="asymp").pvalue for a, b in zip(statistics(first), statistics(second), strict=True)
    )


@pytest.mark.parametrize("symbol", range(18), ids=SYMBOL_NAMES)
def test_symbols_are_distributed_as_the_authors_and_a_wrong_generator_is_not(symbols, symbol):
    theirs = reference("symbols")[1]["patches"][symbol]
    batch = symbols.rows(np.flatnonzero(symbols.labels == symbol)[:8000])
    assert least_p_value(batch.images[:, :18, :18], theirs) > 1e-4
    never_the_largest_patch = batch.images[batch.boxes[:, 0, 2] < 18, :18, :18]
    assert least_p_value(never_the_largest_patch, theirs) < 1e-4


@pytest.mark.parametrize("name", ["4-4", "5-5", "7-7", "8-8"])
def test_scenes_are_distributed_as_the_authors_and_a_wrong_generator_is_not(name):
    theirs, task = reference(f"scenes-{name}")[1], allpairs.task(name)
    batch = task.batch(3000)
    assert least_p_value(batch.images, theirs["images"]) > 1e-3
    distinct = [np.count_nonzero(task.type_counts(types), axis=1) for types in (batch.types, theirs["types"])]
    assert ks_2samp(*distinct, method="asymp").pvalue > 1e-3
    wider_margin = np.pad(allpairs.task(name, task.size - 4).batch(3000).images, ((0, 0), (4, 0), (4, 0)))
    assert least_p_value(wider_margin, theirs["images"]) < 1e-3
