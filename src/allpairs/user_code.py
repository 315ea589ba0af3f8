"""Importing the user's own code, named as `file.py:name`."""

import ast
import hashlib
import importlib.util
import sys
import traceback
from collections.abc import Callable
from functools import partial
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from allpairs.errors import AllPairsError

_added_folders: list[str] = []  # to sys.path, so that a file can import its neighbours
_imported: dict[str, ModuleType] = {}  # users' files and their neighbours


def file_hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


def latest_source_digest() -> str:
    """Of the file that was imported last and the neighbours that it imported, without comments or layout."""
    files = sorted(
        file for module in _imported.values() if (file := vars(module).get("__file__") or "").endswith(".py")
    )
    return hashlib.sha256(
        "".join(ast.unparse(ast.parse(Path(file).read_bytes())) for file in files).encode()
    ).hexdigest()[:16]


def callable_name(function: Callable[..., Any]) -> str:
    if isinstance(function, partial):
        return callable_name(function.func)
    return getattr(function, "__name__", type(function).__name__)


def describe_failure(error: BaseException, path: Path | None = None) -> str:
    """One line, with the place in the user's file if the error passed through it."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename) == path]
    first_line = next(iter(str(error).splitlines()), "")
    return f"{type(error).__name__}: {first_line}" + (f" (line {lines[-1]})" if lines else "")


def named_in_file(reference: object) -> tuple[Path, str] | None:
    file, _, name = reference.rpartition(":") if isinstance(reference, str) else ("", "", "")
    return (Path(file).expanduser(), name) if file.endswith(".py") else None


def imported_if_named(value: Any) -> Any:
    place = named_in_file(value)
    return value if place is None else import_factory(*place)


def import_factory(path: Path, name: str) -> Callable[..., Any]:
    if not path.is_file():
        raise AllPairsError(f"the file {path} does not exist")
    if not callable(factory := getattr(_import_afresh(path.resolve()), name, None)):
        raise AllPairsError(f"{path.resolve()} defines no function or class called {name!r}")
    return factory


def _import_afresh(path: Path) -> ModuleType:
    """With its neighbours, which may have been edited, or may share a name with those of an earlier file."""
    for name in [name for name, module in _imported.items() if sys.modules.get(name) is module]:
        del sys.modules[name]
    _imported.clear()
    folder, before = str(path.parent), set(sys.modules)
    if folder in _added_folders or folder not in sys.path:
        _added_folders[:] = dict.fromkeys([folder, *_added_folders])
        sys.path[:] = [each for each in sys.path if each not in _added_folders] + _added_folders
    importlib.invalidate_caches()

    # Under its usual name where that is free, so that a spawned DataLoader worker can import its classes.
    usual = None if path.stem in sys.modules else PathFinder.find_spec(path.stem)
    name = path.stem if usual and usual.origin == str(path) else f"allpairs_user_{file_hash(path)}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    cached, sys.dont_write_bytecode = sys.dont_write_bytecode, True  # bytecode can miss an edit in the same second
    try:
        exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    except (Exception, SystemExit) as error:
        raise AllPairsError(f"{path} failed to import: {describe_failure(error, path)}") from error
    finally:
        sys.dont_write_bytecode = cached
        new = [name for name in sys.modules if name.partition(".")[0] not in before]
        _imported.update({name: sys.modules[name] for name in new if _lies_in(name, path.parent)})
    return module


def _lies_in(name: str, folder: Path) -> bool:
    """Whether the module or its package comes from `folder` itself, and not from an environment below it."""
    top = sys.modules.get(name.partition(".")[0])
    file = Path(vars(top).get("__file__") or "") if top else Path()
    return folder == (file.parent.parent if file.stem == "__init__" else file.parent)
