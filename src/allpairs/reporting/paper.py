"""The test accuracies of Ramapuram & Webb, arXiv 1807.00126."""

from typing import NamedTuple

from allpairs.reporting.tables import Table


class Published(NamedTuple):
    task: str
    model: str  # our name for it
    parameters: str
    runs: int
    accuracy: str
    samples: str = "100M"


PUBLISHED = (
    Published("4-4", "typenet", "1.04M", 10, "1.000 ± 0.000"),
    Published("4-4", "relational", "630k", 10, "0.867 ± 0.078"),
    Published("4-4", "convnet", "9.9M", 4, "0.808 ± 0.093", "not stated"),
    Published("4-4", "inception", "22M", 10, "0.803 ± 0.079"),
    Published("4-4", "resnet34", "21M", 10, "0.788 ± 0.068"),
    Published("4-4", "resnet18", "11M", 10, "0.711 ± 0.157"),
    Published("4-4", "vgg19", "139M", 6, "0.509 ± 0.002"),
    Published("4-4", "vgg16", "134M", 3, "0.506 ± 0.002"),
    Published("5-5", "typenet", "1.04M", 10, "1.000", "up to 200M"),
    Published("6-6", "typenet", "1.04M", 10, "1.000", "up to 200M"),
    Published("7-7", "typenet", "1.04M", 10, "unsolved", "100M and more"),
    Published("mnist", "convnet", "2M", 4, "0.9953 ± 0.0002", "not stated"),
    Published("mnist", "typenet-natural", "1M", 4, "0.9971 ± 0.0006", "not stated"),
    Published("fashion-mnist", "convnet", "2M", 4, "0.9409 ± 0.0005", "not stated"),
    Published("fashion-mnist", "typenet-natural", "1M", 4, "0.9346 ± 0.0011", "not stated"),
    Published("cifar10", "convnet", "2.5M", 4, "0.7773 ± 0.0013", "not stated"),
    Published("cifar10", "typenet-natural", "1M", 4, "0.8820 ± 0.0080", "not stated"),
)


def paper_table(tasks: set[str]) -> Table:
    rows = [[row.task, row.model, row.parameters, row.samples, row.accuracy] for row in PUBLISHED if row.task in tasks]
    if tasks & {"4-4", "5-5", "6-6", "7-7"}:
        rows.append(["4-4 to 7-7", "expert human, 8–9 s a scene", "", "", "0.990"])
    return Table(
        ["task", "model", "parameters", "samples", "test accuracy"],
        rows,
        "The models are all on the strict track and the standard task.",
    )
