"""A column is the labels by its heading, by being the only candidate, or by being named. Nothing else is guessed."""

from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from allpairs import AllPairsError
from allpairs.io.labels import read_labels

LABELS = [0, 1, 1, 0, 1, 0]
IMAGES = [Path(f"{n}.png") for n in range(6)]


def read(header, form, images=IMAGES, labels=LABELS, **options):
    rows = [form.format(n=n, label=label, word="yes" if label else "No") for n, label in enumerate(labels)]
    Path("labels.csv").write_text("\n".join([header, *rows]))
    return read_labels(Path("labels.csv"), images, **options).tolist()


@pytest.mark.parametrize(
    ("header", "form", "column"),
    [
        ("", "{word}", None),
        ("No,Label", "{n},{word}", None),
        ("file,all_paired", "{n}.png,{label}", None),
        ("label,seed", "{label},0", None),
        ("file,all_paired,seed", "{n}.png,{label},0", "All_Paired"),
        ("file,label,mine", "{n}.png,0,{label}", "mine"),
        ("", "{n}.png,0,{label}", 3),
        ("", "{label},0", "1"),
    ],
)
def test_the_column_is_certain(header, form, column):
    assert read(header, form, column=column) == LABELS


@pytest.mark.parametrize(
    ("header", "form", "column", "cause"),
    [
        ("file,all_paired,seed", "{n}.png,{label},0", None, "several columns.*all_paired, seed.*--label-column"),
        ("file,all_paired,seed", "{n}.png,,0", None, "blank on line 2"),
        ("file,verdict,flipped", "{n}.png,paired,{label}", None, "several columns"),
        ("file,class,label", "{n}.png,0,{label}", None, "several columns"),
        ("seed,label", "{n}.png,0,{label}", None, "several columns"),
        ("file,label", "{n}.png,{label}", "truth", "no column truth, only: file, label"),
        ("file,label", "{n}.png,{label}", 3, "no column 3"),
        ("file,label", "{n}.png,{label}", 1, "has the label '0.png'"),
        ("file,label", "other{n}.png,{label}", None, "not among the images"),
        ("file", "{n}.png", None, "no column of labels"),
        ("file,label", "{n}.png,0/1", None, "'0/1'"),
    ],
)
def test_the_column_is_not_certain(header, form, column, cause):
    with pytest.raises(AllPairsError, match=cause):
        read(header, form, column=column)


@pytest.mark.parametrize("row", [0, 3, 5])
@pytest.mark.parametrize(("header", "form"), [("file,label,seed", "{n}.png,{label},0"), ("", "{n}.png,{label}")])
def test_a_blank_label_is_named(row, header, form):
    with pytest.raises(AllPairsError, match=f"line {row + 2} .* a blank label"):
        read(header, form, labels=[*LABELS[:row], "", *LABELS[row + 1 :]])


def test_two_images_whose_labels_look_like_their_numbers():
    assert read("", "{label}", IMAGES[:2], [1, 0]) == [1, 0]
    with pytest.raises(AllPairsError, match="several columns"):
        read("file,paired,seed", "{n}.png,{label},0", IMAGES[:2], [0, 1])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.integers(0, 30), min_size=1, max_size=20), st.sampled_from(",;\t"), st.randoms())
def test_labels_follow_their_names_in_any_order_of_rows_and_columns(labels, delimiter, random):
    rows = [(f"some/folder/{n}.png", f"{label:.1f}", "0") for n, label in enumerate(labels)]
    random.shuffle(rows)
    order = random.sample(range(3), 3)
    lines = [delimiter.join(row[n] for n in order) for row in [("file", "label", "seed"), *rows]]
    Path("labels.csv").write_text("\n".join(lines))
    assert read_labels(Path("labels.csv"), [Path(f"{n}.png") for n in range(len(labels))], None).tolist() == labels
