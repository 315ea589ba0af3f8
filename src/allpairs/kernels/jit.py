"""How this package calls Numba."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# A row of a structured array. Numba passes it as a bare pointer, without the reference counting of an array.
Record: TypeAlias = Any


_compiling = event.TimingListener()
event.register("numba:compiler_lock", _compiling)  # held to compile a kernel, and to load one from the cache


def compile_seconds() -> float:
    """The time that this process has spent preparing kernels."""
    return _compiling.duration if _compiling.done else 0.0


def kernel(function: Function) -> Function:
    """An entry point: releases the GIL and is cached on disk."""
    try:
        return cast(Function, numba.njit(nogil=True, cache=True, error_model="numpy")(function))
    except RuntimeError:  # Numba found no writable folder for its cache
        return cast(Function, numba.njit(nogil=True, error_model="numpy")(function))


def inlined(function: Function) -> Function:
    """A part of a kernel. It allocates nothing, so it need not count references to arrays."""
    options: dict[str, Any] = {"forceinline": True, "_nrt": False, "error_model": "numpy"}
    return cast(Function, numba.njit(**options)(function))
