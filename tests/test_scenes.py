import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import python
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import allpairs
from allpairs import AllPairsError
from allpairs.kernels.shuffle import shuffled
from allpairs.quantities import exact_count, parse_count
from allpairs.tasks.pairs.placing import fill_scenes
from allpairs.tasks.pairs.task import smallest_side, standard_side

seeds = indices = st.integers(0, 2**63)


@st.composite
def tasks(draw):
    pairs = draw(st.integers(1, 24))
    return allpairs.task(f"{pairs}-{draw(st.integers(2, 18))}", smallest_side(pairs) + draw(st.integers(0, 70)))


@given(tasks(), seeds, indices)
def test_labels_agree_with_types_and_ink_with_boxes(task, seed, start):
    batch = task.batch(6, start, seed)
    assert ((task.type_counts(batch.types) % 2).sum(1) == 2 * (1 - batch.labels)).all()
    assert batch.boxes.min() >= 2 and batch.boxes.max() <= task.size - 2
    for image, boxes in zip(batch.images, batch.boxes, strict=True):
        outside = np.ones(image.shape, bool)
        for top, left, bottom, right in boxes:
            assert image[top:bottom, left:right].any() and 15 <= bottom - top == right - left <= 18
            outside[top:bottom, left:right] = False
        assert not image[outside].any()


@given(st.sampled_from(["4-4", "7-18", "pentomino", "symbols"]), seeds, indices, st.integers(1, 5))
def test_a_scene_depends_on_its_index_alone(name, seed, start, threads):
    task = allpairs.task(name)
    whole, picked = task.batch(400, start, seed, threads=threads), task.take([start + 399, start, start + 200], seed)
    assert (whole.images[[399, 0, 200]] == picked.images).all() and (whole.boxes[[399, 0, 200]] == picked.boxes).all()


def test_the_gap_between_symbols_is_two_pixels_and_no_more():
    def groups(image, reach):
        return ndimage.label(ndimage.maximum_filter(image > 0, reach), np.ones((3, 3)))[1]

    batch = allpairs.task("5-5", 66).batch(1500)
    uncut = batch.images[(batch.types != 0).all(1)]  # a circle that its patch cuts may fall into pieces
    assert {groups(image, 2) for image in uncut} == {10}
    assert min(groups(image, 3) for image in uncut) < 10


def attempts(task, count):
    batch = task.empty_batch(count)
    arrays = batch.images, batch.labels, batch.types, batch.boxes
    return fill_scenes(np.uint64(1), np.arange(count, dtype=np.uint64), *arrays, task.alphabet, None) / count


@pytest.mark.parametrize(
    ("name", "mean", "lit", "tries"),
    [
        ("4-4", 0.0322, 0.0602, 1.005),
        ("5-5", 0.0416, 0.0772, 1.13),
        ("7-7", 0.0431, 0.0774, 1.05),
        ("8-8", 0.0524, 0.0932, 1.5),
    ],
)
def test_ink_and_attempts_match_the_authors(name, mean, lit, tries):
    task = allpairs.task(name)
    batch = task.batch(4000)
    assert (batch.images.mean() / 255, (batch.images > 0).mean()) == pytest.approx((mean, lit), rel=0.015)
    assert attempts(task, 4000) == pytest.approx(tries, rel=0.05)
    assert batch.labels.mean() == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("pairs", [1, 2, 3, 5, 8, 12, 18, 64, 250])
def test_the_smallest_canvas_is_workable_and_one_less_is_refused(pairs):
    for alphabet in (3, 9):
        assert attempts(allpairs.task(f"{pairs}-{alphabet}", smallest_side(pairs)), 100 if pairs < 20 else 10) < 1000
    with pytest.raises(AllPairsError, match=f"too small.*{smallest_side(pairs)}"):
        allpairs.task(f"{pairs}-9", smallest_side(pairs) - 1)


def test_standard_canvases():
    assert [standard_side(n) for n in range(1, 19)] == [76] * 5 + [96] * 3 + [112] * 2 + [128] * 3 + [144] * 3 + [
        160
    ] * 2


def test_splits_and_neighbouring_seeds_share_no_scene():
    task = allpairs.task("4-4")
    streams = [("train", 0), ("train", 1), ("train", 2), ("validation", 0), ("test", 0)]
    seen = {hash(image.tobytes()) for split, seed in streams for image in task.batch(20_000, 0, seed, split).images}
    assert len(seen) == 100_000
    assert (task.batch(9, seed=5, split="test").images == task.batch(9, split="test").images).all()


@given(st.integers(1, 3000), seeds)
def test_each_pass_over_a_fixed_set_is_a_new_permutation(length, seed):
    first, second = shuffled(np.arange(2 * length), length, seed).reshape(2, -1)
    assert sorted(first) == sorted(second) == list(range(length))
    assert length < 20 or (first != second).any()


@pytest.mark.parametrize("name", ["7-7", "7x7", "7X7", "7–7", "7×7", " 7 - 7 ", "07-07"])
def test_task_names_as_people_type_them(name):
    assert allpairs.task(name) == allpairs.task("7-7")


def test_named_tasks_as_people_type_them():
    names = [allpairs.task(name).name for name in ("Pentomino", "CIFAR-10", "fashion_mnist", "Histogram-4x4")]
    assert names == ["pentomino", "cifar10", "fashion-mnist", "histogram-4-4"]


@pytest.mark.parametrize("text", ["2M", "2m", "2000k", "2e6", "2_000_000", "2,000,000", "2.0M", "2 M", 2e6])
def test_counts_as_people_type_them(text):
    assert parse_count(text) == 2_000_000


@pytest.mark.parametrize("text", ["", "two", "-5", "0", "1.5", "1,5M", "20.000", "1e99", "nan", "9" * 5000])
def test_counts_that_are_unreadable_ambiguous_or_too_large(text):
    with pytest.raises(AllPairsError):
        parse_count(text)


@given(st.integers(1, 10**12), st.sampled_from([1, 1000]))
def test_a_count_reads_back(count, factor):
    assert parse_count(exact_count(count * factor)) == count * factor


@pytest.mark.parametrize(
    "call",
    [
        lambda: allpairs.task("4-1"), lambda: allpairs.task("4-19"), lambda: allpairs.task("0-4"),
        lambda: allpairs.task("251-4"), lambda: allpairs.task("4-4", 10**9), lambda: allpairs.task("4-4", 76.5),
        lambda: allpairs.task("pentomino", 72), lambda: allpairs.task("four"),
        lambda: allpairs.task("4-4").batch(10**12), lambda: allpairs.task("4-4").batch(-1),
        lambda: allpairs.task("4-4").batch(2, start=2**64 - 1), lambda: allpairs.task("4-4").batch(1, seed=-1),
        lambda: allpairs.task("4-4").batch(1, split="val"), lambda: allpairs.task("4-4").batch(1, threads=0),
        lambda: allpairs.task("4-4").take([0.5]), lambda: allpairs.task("4-4").take(np.array([3, -1])),
        lambda: allpairs.task("4-4").take(np.zeros((2, 2), int)),
    ],
)  # fmt: skip
def test_bad_input_never_reaches_the_kernel(call):
    with pytest.raises(AllPairsError):
        call()


def test_the_kernels_stay_in_bounds(tmp_path):
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    properties = "labels_agree or index_alone or each_pass"
    assert "3 passed" in python("-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", properties, env=checked)


def test_it_works_with_nowhere_to_cache_and_without_torch(tmp_path):
    package = shutil.copytree(Path(allpairs.__file__).parent, tmp_path / "allpairs", ignore=lambda *_: ["__pycache__"])
    (package / "tasks" / "__pycache__").touch()  # files in the way stop root too, which permissions would not
    (tmp_path / "home").touch()
    homeless = os.environ | {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home")}
    homeless.pop("NUMBA_CACHE_DIR", None)
    code = "import allpairs, sys; print(allpairs.task('pentomino').batch(3).images.shape, 'torch' in sys.modules)"
    assert python("-c", code, env=homeless) == "(3, 64, 64) False\n"
