"""Sheets of answers, as people and models write them."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from conftest import write_natural_sets, write_symbols
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

import allpairs
from allpairs import AllPairsError
from allpairs.io.answers import read_answers
from allpairs.io.replies import read_reply

FILES = [f"{n:06}.png" for n in range(6)]
SAID = [1, 0, 0, 1, 1, 0]
YES = [
    "Yes", " TRUE ", "1", "1.0", "y", "WAHR", "**Yes**", "yes.", "Yes, no symbol is left over.", '{"answer": true}',
    "Circles: 2. Lines: 0.\nANSWER: yes", "The answer is **True**.", "<answer>yes</answer>", r"$\boxed{\text{Yes}}$",
    "Answer: no. Wait.\nFinal answer:\nyes", "Two of each. True.", "All paired", "Answer: 1",
]  # fmt: skip
NO = ["no", "False", "0", "N", "Not paired", "No, the circle is alone.", "No - one line", "answer = 'false'"]
NEITHER = [
    "unsure", "maybe", "yes or no", "yes/no", "Yes, no", "No idea", "0.7", "2", "not true", "ANSWER: yes or no", "?",
    "No, I can't see an image.", "Circles, 1", "1, 0", "I cannot give an answer: sorry", "Is it true that I may?",
]  # fmt: skip


@pytest.mark.parametrize(("replies", "meant"), [(YES, 1), (NO, 0), (NEITHER, None)])
def test_spellings(replies, meant):
    assert {reply: read_reply(reply) for reply in replies} == dict.fromkeys(replies, meant)


def rows(form, order=range(5, -1, -1)):
    return "".join(form.format(n=n, file=FILES[n], said=SAID[n], word=bool(SAID[n]), k=n + 1) + "\n" for n in order)


def read(text, column=None, files=FILES):
    Path("a.csv").write_bytes(text.encode())
    answers = read_answers(Path("a.csv"), files, column=column)
    return [answers.meanings.get(answers.replies.get(n)) for n in range(len(files))]


@pytest.mark.parametrize(
    ("text", "column"),
    [
        (rows("{file},{said}"), None),
        ("\ufeffMy run\r\n\r\nImage;Prediction\r\n" + rows("C:\\scenes\\{file};{word}\r"), None),
        (rows("scenes/{file}\t{word}\t1.0000"), None),  # from `predict`
        (rows("{n},{said}"), None),
        ("```csv\n" + rows("{file},{word}") + "```\n", None),
        ("file,seed,answer\n-,-,(yes/no)\n" + rows("{file},1,{word}"), None),
        ("file,label,answer\n" + rows("{file},1,{word}"), None),
        (",file,mine,note\n" + rows("{n},{file},{said},hard", range(6)), None),
        ("file,a,b\n" + rows("{file},1,{word}"), "B"),
        (rows("{file},1,{word}"), "3"),
        (rows("{word}", range(6)), None),
        (rows("{file},{word}") + rows("{file},{said}"), None),
        ("file,response\n" + rows('{file},"' + "Well, " * 30_000 + '\nANSWER: {word}"'), None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_sheets(text, column):
    assert read(text, column) == SAID


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,a,b\n" + rows("{file},1,{word}"), "several columns.*--answer-column"),
        (rows("{file},{word}") + "000000.png,no\n", "line 7 .* second, different"),
        (rows("{file},{word}") + "other.png,no\n", "line 7 .* 'other.png'"),
        (rows("x{file},{word}"), "none of which"),
        (rows("{k},{word}", range(4)), "from 1"),
        (rows("{k},{word}", range(6)), "'6'"),
        (rows("10{k},{word}"), "not those of the images"),
        (rows("{word}", range(5)), "5 rows for 6 images"),
        ("file,answer\n" + rows("{file},no, wait, {word}"), "line 2 .* more cells"),
        ("output,mine\n" + rows("{file},{word}"), "holds names"),
        (rows("{file}"), "no column of answers"),
        ("file,answer\n", "no answers"),
    ],
    ids=lambda value: value[:30],
)
def test_sheets_whose_meaning_is_not_certain(text, cause):
    with pytest.raises(AllPairsError, match=cause):
        read(text)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.dictionaries(st.integers(0, 5), st.sampled_from(YES + NO + NEITHER), min_size=1),
    st.sampled_from(",;\t"),
    st.randoms(),
)
def test_answers_follow_their_names_in_any_order(replies, delimiter, random):
    order = random.sample(range(3), 3)
    table = [("file", "answer", "seed"), *((FILES[n], reply, "0") for n, reply in replies.items())]
    with Path("b.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([row[n] for n in order] for row in table)
    meanings = dict.fromkeys(YES, 1) | dict.fromkeys(NO, 0)
    assert read(Path("b.csv").read_text()) == [meanings.get(replies.get(n)) for n in range(6)]


def write_sheet(answers, name="sheet.csv"):
    Path(name).write_text("".join(f"{n:06}.png,{each}\n" for n, each in reversed([*enumerate(answers)]) if each != "-"))


@pytest.mark.parametrize("data", ["scenes", "scenes.npz"])
@pytest.mark.parametrize("options", [{}, {"symbols": "letters", "corruption": "blur"}])
def test_errors_fall_on_the_pair_that_is_merged(cli, data, options):
    write_symbols("letters")
    cli("generate", "4-4", "--num=120", "--zoom=2", "--dest", data, *(f"--{k}={v}" for k, v in options.items()))
    task = allpairs.task("4-4", **options)
    batch = task.batch(120)
    merged = (task.type_counts(batch.types) % 2 == [0, 1, 0, 1]).all(1)
    answers = (batch.labels | merged).tolist()
    for n, reply in zip(np.flatnonzero(batch.labels), ["-", "", "no idea"], strict=False):
        answers[n] = reply
    write_sheet(answers)
    Path("letters").rename("gone")
    scored, errors = json.loads(cli("score", "sheet.csv", "--data", data, "--json").out), int(merged.sum())
    assert (scored["errors"], scored["count"], scored["missing"], scored["unreadable"]) == (errors + 3, 120, 2, 1)
    assert scored["interval"] == pytest.approx(tuple(binomtest(117 - errors, 120).proportion_ci()))
    wrong = [pair for pair in scored["pairs"] if pair["errors"]]
    assert wrong == [{"types": list(task.type_names[1::2]), "scenes": errors, "errors": errors}]
    words = cli("score", "sheet.csv", "--data", data).out
    assert "2 missing" in words and "'no idea'" in words and len(list(Path("runs").iterdir())) == 1


def test_novel_figures_have_no_pairs_and_digits_have_ten_classes(cli):
    write_natural_sets(Path("data"))
    for dest, task in (("a", ["4-4", "--symbols=novel"]), ("b", ["mnist", "--data-dir=data"])):
        cli("generate", *task, "--num=12", "--dest", dest)
        write_sheet([7, *Path(dest, "labels.csv").read_text().split()[1:]])
        scored = json.loads(cli("score", "sheet.csv", "--data", dest, "--json").out)
        assert (scored["errors"], scored["unreadable"], scored["pairs"]) == (1, dest == "a", [])


def test_the_report_shows_a_score_and_nothing_is_overwritten(cli):
    cli("generate", "4-4", "--num=20", "--split=test", "--dest=a.npz")
    write_sheet(["yes"] * 20)
    cli("score", "sheet.csv", "--data=a.npz", "--out=runs/a", "--name=<b>yes</b>")
    cli("score", "sheet.csv", "--data=a.npz", "--out=runs/a", fails="--overwrite")
    cli("score", "sheet.csv", "--data=a.npz", "--out=.", "--overwrite", fails="something other")
    cli("generate", "4-4", "--num=20", "--size=80", "--corruption=dim", "--dest=b.npz")
    cli("score", "sheet.csv", "--data=b.npz", "--out=runs/b")
    cli("report", "runs", "--export=files")
    first, second = csv.DictReader(Path("files/results.csv").read_text("utf-8").splitlines())
    assert (first["entry"], first["task"], first["solved"]) == ("<b>yes</b>", "4-4", "")
    assert float(first["mean accuracy"]) == np.load("a.npz")["labels"].mean()
    assert second["task"] == "4-4, dim, 80 pixels, train split"
    page = Path("report.html").read_text("utf-8")
    assert "&lt;b&gt;yes" in page and "expert human" in page and page.count('class="heat"') == 2
