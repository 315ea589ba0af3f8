"""The user's own code: importing `file.py:factory`, and telling one version of it from another."""

import hashlib
import importlib.util
import inspect
import re
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import is_dataclass
from functools import partial
from pathlib import Path
from typing import Any

from allpairs.errors import AllPairsError


def file_hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


def callable_name(function: Callable[..., Any]) -> str:
    if isinstance(function, partial):
        return callable_name(function.func)
    return getattr(function, "__name__", type(function).__name__)


def callable_hash(function: Callable[..., Any]) -> str:
    """Covers the file that defines the function, its own code, and the plain values that it binds or reads."""
    return hashlib.sha256("\n".join(_traits(function, depth=3)).encode()).hexdigest()[:16]


def _traits(value: Any, depth: int) -> list[str]:
    if isinstance(value, partial):
        return [*_traits(value.func, depth), *_traits([value.args, value.keywords], depth)]
    if isinstance(value, dict):
        return _traits(list(value.items()), depth)
    if isinstance(value, list | tuple):
        return [trait for item in value for trait in _traits(item, depth)]
    if value is None or isinstance(value, str | int | float) or is_dataclass(type(value)):
        return [re.sub(r" at 0x\w+", "", repr(value))]
    if not depth or not (inspect.isclass(value) or inspect.isfunction(value) or inspect.ismethod(value)):
        return []
    traits = [value.__qualname__]
    with suppress(OSError, TypeError):  # code typed into a prompt has no file
        traits.append(file_hash(Path(inspect.getfile(value))))
    if inspect.isclass(value):
        return traits + _traits([member for member in vars(value).values() if inspect.isfunction(member)], depth - 1)
    value = getattr(value, "__func__", value)
    code, bound = value.__code__, inspect.getclosurevars(value)
    own = [code.co_code.hex(), code.co_consts, code.co_names, value.__defaults__, value.__kwdefaults__]
    return traits + _traits([own, dict(bound.nonlocals), dict(bound.globals)], depth - 1)


def describe_failure(error: BaseException, path: Path | None = None) -> str:
    """One line, with the place in the user's file if the error passed through it."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename) == path]
    first_line = next(iter(str(error).splitlines()), "")
    return f"{type(error).__name__}: {first_line}" + (f" (line {lines[-1]})" if lines else "")


def named_in_file(reference: str) -> tuple[Path, str] | None:
    file, _, name = reference.rpartition(":")
    return (Path(file).expanduser(), name) if file.endswith(".py") else None


def imported_if_named(value: Any) -> Any:
    place = named_in_file(value) if isinstance(value, str) else None
    return value if place is None else import_factory(*place)


def import_factory(path: Path, name: str) -> Callable[..., Any]:
    if not path.is_file():
        raise AllPairsError(f"the file {path} does not exist")
    path = path.resolve()
    spec = importlib.util.spec_from_file_location(f"allpairs_user_{file_hash(path)}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # so that the file can import its neighbours
    try:
        # From the source, because cached bytecode can miss an edit that the hash has seen.
        exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    except (Exception, SystemExit) as error:
        raise AllPairsError(f"{path} failed to import: {describe_failure(error, path)}") from error
    if not callable(factory := getattr(module, name, None)):
        raise AllPairsError(f"{path} defines no function or class called {name!r}")
    return factory
