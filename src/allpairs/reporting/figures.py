"""Matplotlib figures. No pyplot, so no global state and no window."""

import io
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import imread
from matplotlib.offsetbox import AnnotationBbox, OffsetImage
from matplotlib.ticker import FuncFormatter, NullFormatter, NullLocator

from allpairs.files import write_bytes
from allpairs.quantities import rough_count
from allpairs.reporting.diagnosis import Diagnosis, error_rate, true_scenes
from allpairs.reporting.pictures import symbol_icon
from allpairs.reporting.runs import Entry, Run
from allpairs.reporting.tables import one_line

SUFFIXES = (".png", ".pdf")
_MOST_IN_LEGEND = 20


def rendered(figure: Figure, kind: str) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=kind, dpi=160)
    return content.getvalue()


def save(figure: Figure, folder: Path, name: str) -> None:
    for suffix in SUFFIXES:
        write_bytes(folder / f"{name}{suffix}", rendered(figure, suffix[1:]))


def _axes(title: str, across: str, up: str, legend_lines: int) -> tuple[Figure, Axes]:
    figure = Figure((5.2, 3.4 + 0.19 * min(legend_lines, _MOST_IN_LEGEND)), layout="constrained")
    axes = figure.subplots()
    axes.set_title("\n".join(map(one_line, title.splitlines())), fontsize=10, parse_math=False)
    _style(axes, across, up)
    return figure, axes


def _style(axes: Axes, across: str, up: str) -> None:
    axes.set(xscale="log", xlabel=across, ylabel=up)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: rough_count(value)))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)


def _show_a_tick(axes: Axes) -> None:
    if np.ptp(np.log10(axes.get_xlim())) < 1.2:
        axes.set_xlim(left=axes.get_xlim()[1] / 16)


def _legend(figure: Figure, handles: Sequence[Any], labels: Sequence[str]) -> None:
    shown = list(handles[:_MOST_IN_LEGEND])
    legend = figure.legend(shown, ["-"] * len(shown), loc="outside lower left", frameon=False, fontsize=8)
    for text, label in zip(legend.get_texts(), labels, strict=False):  # set here, so that _ and $ stay as they are
        text.set(text=one_line(label)[:80], parse_math=False)


def _accuracies(run: Run, against: str, places: np.ndarray) -> np.ndarray:
    """A run that has ended keeps its last accuracy. One under way has none past its latest point."""
    known = np.log([max(point[against], 1e-3) for point in run.points])
    accuracies = [point["accuracy"] for point in run.points]
    return np.interp(np.log(places), known, accuracies, right=np.nan if run.under_way else None)


def curves(entries: Sequence[Entry], against: str, title: str) -> Figure:
    """Validation accuracy against "samples" or "seconds": the median and quartiles over seeds."""
    drawn = [entry for entry in entries if any(run.points for run in entry.runs)]
    figure, axes = _axes(title, f"training {against}", "validation accuracy", len(drawn))
    styles = itertools.cycle(itertools.product(("-", "--", ":"), colormaps["tab10"](range(10))))
    lines = []
    for entry, (dashes, colour) in zip(drawn, styles, strict=False):
        runs = [run for run in entry.runs if run.points]
        places = np.unique([max(point[against], 1e-3) for run in runs for point in run.points])
        low, median, high = np.nanquantile([_accuracies(run, against, places) for run in runs], (0.25, 0.5, 0.75), 0)
        lines += axes.plot(places, median, dashes, color=colour, marker="." if len(places) == 1 else "")
        axes.fill_between(places, low, high, color=colour, alpha=0.2, linewidth=0)
        steps = itertools.pairwise(runs[0].points)
        changes = [after[against] for before, after in steps if after["stage"] != before["stage"]]
        axes.plot(changes, np.interp(changes, places, median), "^", color=colour, markersize=5)
    if not drawn:
        axes.set_xlim(1, 10)
    _show_a_tick(axes)
    axes.set_ylim(top=1.02)  # or noise around chance would look like learning
    _legend(figure, lines, [f"{entry.name} ({entry.track})" for entry in drawn])
    return figure


def _series(points: Sequence[Mapping[str, Any]], key: str) -> tuple[list[int], np.ndarray]:
    """A value that was not measured is NaN, which leaves a gap."""
    return [max(point["samples"], 1) for point in points], np.array([point.get(key) for point in points], float)


def _by_phase(run: Run) -> list[list[dict[str, Any]]]:
    assert run.config is not None
    phases = [n for n, phase in enumerate(run.config.recipe.phases) for _ in run.config.stages_of(phase)]
    return [list(points) for _, points in itertools.groupby(run.points, lambda point: phases[point["stage"]])]


def training_curves(entry: Entry) -> Figure | None:
    """Each seed's training accuracy beside its validation accuracy, and its loss. None if no loss was recorded."""
    runs = [run for run in entry.runs if any(point.get("train_loss") is not None for point in run.points)]
    if not runs:
        return None
    figure = Figure((8.4, 2.9))  # with fixed margins, since a report has many of these and fitting them is slow
    margins = {"left": 0.08, "right": 0.98, "bottom": 0.17, "top": 0.89, "wspace": 0.27}
    accuracy, loss = figure.subplots(1, 2, sharex=True, gridspec_kw=margins)
    line: dict[str, Any] = {"marker": ".", "markersize": 3, "linewidth": 1.2, "alpha": 1 if len(runs) == 1 else 0.6}
    for run in runs:
        accuracy.plot(*_series(run.points, "accuracy"), color="tab:blue", label="validation", **line)
        accuracy.plot(*_series(run.points, "train_accuracy"), "--", color="tab:orange", label="training", **line)
        for points in _by_phase(run):  # each has a loss of its own, so no line joins them
            loss.plot(*_series(points, "train_loss"), color="tab:orange", **line)
    losses = np.concatenate([_series(run.points, "train_loss")[1] for run in runs])
    if np.nanmin(losses) < 0:
        loss.set_yscale("symlog", linthresh=0.1)
    elif np.nanmax(losses) > 100 * np.nanmin(losses) > 0:
        loss.set_yscale("log")
    for axes, name in ((accuracy, "accuracy"), (loss, "training loss")):
        _style(axes, "training samples", name)
        axes.xaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        for points in _by_phase(runs[0])[1:]:
            axes.axvline(points[0]["samples"], color="grey", linestyle=":", linewidth=1)
    _show_a_tick(accuracy)
    accuracy.set_ylim(min(accuracy.get_ylim()[0], 0.45), 1.02)
    accuracy.legend(handles=accuracy.lines[:2], loc="lower left", bbox_to_anchor=(0, 0.98), ncols=2, frameon=False)
    return figure


def by_set_size(series: Mapping[str, Sequence[Entry]], title: str) -> Figure:
    """Each seed's test and training accuracy against the number of its labelled scenes."""
    figure, axes = _axes(title, "distinct labelled scenes", "accuracy", 2 * len(series))
    handles, labels = [], []
    for (name, entries), colour in zip(series.items(), colormaps["tab10"](range(10)), strict=False):
        runs = [
            (run.config.request.labels or run.config.request.train_set or 0, run.result, run.points[-1])
            for entry in entries
            for run in entry.runs
            if run.config and run.result
        ]
        sizes = [size for size, _, _ in runs]
        handles += axes.plot(sizes, [result["test_accuracy"] for _, result, _ in runs], "o", color=colour)
        handles += axes.plot(sizes, [point["train_accuracy"] for _, _, point in runs], "x", color=colour)
        labels += [f"{name}: test", f"{name}: training"]
    _legend(figure, handles, labels)
    return figure


def type_maps(path: Path) -> Figure:
    """The picture that a run stored, with its pixels kept sharp."""
    pixels = imread(path)
    figure = Figure((pixels.shape[1] / 80, pixels.shape[0] / 80))
    figure.add_axes((0, 0, 1, 1), frameon=False, xticks=[], yticks=[]).imshow(pixels, interpolation="none")
    return figure


def heat_map(diagnosis: Diagnosis, names: Sequence[str], icons: bool) -> Figure:
    """Error rates: of the false scenes by their pair of odd types, and of the true scenes in the top right corner."""
    rates, last = np.full((len(names), len(names)), np.nan), len(names) - 1
    for pair in diagnosis["pairs"]:
        first, second = map(names.index, pair["types"])
        rates[second, first] = error_rate(pair) if pair["scenes"] else np.nan
    if (true := true_scenes(diagnosis))["scenes"]:
        rates[0, last] = error_rate(true)
    figure = Figure((2.8 + 0.36 * len(names), 1.6 + 0.36 * len(names)), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(rates, cmap="Oranges", vmin=0, vmax=1), label="error rate")
    axes.text(last - 0.6, 0, "true scenes", ha="right", va="center", fontsize=8)
    if not icons:
        labels = [one_line(name)[:20] for name in names]
        axes.set_xticks(range(len(names)), labels, rotation=90, parse_math=False)
        axes.set_yticks(range(len(names)), labels, parse_math=False)
        return figure
    axes.set(xticks=[], yticks=[])
    for n, name in enumerate(names):
        for place, offset in (((n, len(names) - 0.5), (0, -14)), ((-0.5, n), (-14, 0))):
            icon = OffsetImage(np.asarray(symbol_icon(name)), zoom=0.5)
            axes.add_artist(
                AnnotationBbox(icon, place, offset, boxcoords="offset points", frameon=False, annotation_clip=False)
            )
    return figure
