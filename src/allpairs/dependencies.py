"""Saying what is missing from an install that has only what scenes need."""

from collections.abc import Iterator
from contextlib import contextmanager

from allpairs.errors import AllPairsError

FOR_MODELS = ("jinja2", "matplotlib", "safetensors", "submitit", "timm", "torch")  # requirements/models.txt


class MissingPackageError(AllPairsError, ImportError):
    pass


@contextmanager
def naming_missing_packages(user: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if (package := (error.name or "").partition(".")[0]) not in FOR_MODELS:
            raise
        raise MissingPackageError(
            f"{user} needs {package}, which is not installed; `pip install .` in the project's folder adds everything"
        ) from None
