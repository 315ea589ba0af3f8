"""Taking the fingerprint of a user's code, by building it and watching a few training steps on a CPU.

The steps also show most mistakes in that code before a run's folder is made.
"""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from allpairs import __version__
from allpairs.data.loader import TrainBatch
from allpairs.data.tensors import model_input
from allpairs.errors import AllPairsError
from allpairs.models.optional import optional_method
from allpairs.models.output import Output, with_features
from allpairs.models.torch_state import default_settings, seeded
from allpairs.models.wrappers import stored_name, uncompiled
from allpairs.runs.config import Config
from allpairs.runs.fingerprint import Fingerprint
from allpairs.tasks import Task
from allpairs.training.losses import Loss, as_scalar
from allpairs.training.optimizers import Optimizers
from allpairs.training.own_code import OwnCode
from allpairs.user_code import describe_failure

_SCENES, _PROGRESS_OF_STEPS = 8, (0.0, 0.5, 1.0)
_MOST_ITEMS, _MOST_ELEMENTS, _MOST_DEPTH = 1000, 2**20, 4
_MODULE_INTERNALS = vars(nn.Module()).keys()


class _Trace(TorchFunctionMode):
    """Records the torch calls that are made while it is on, with their arguments.

    Names and whole numbers are hashed. Floats, and a summary of each tensor that no recorded call made (a weight, or a
    constant in a closure), are kept as numbers, to be compared with a tolerance.
    """

    def __init__(self, known: WeakIdKeyDictionary) -> None:
        super().__init__()
        self._known, self._digest, self.summarises = known, hashlib.sha256(), True
        self._floats: dict[float, int] = {}
        self._summaries: list[float] = []

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.note([function, args, kwargs])
        result = function(*args, **(kwargs or {}))
        self._known.update((each, None) for each in _tensors_in(result))
        return result

    def note(self, value: Any, depth: int = 0, nested: bool = False) -> None:
        """Text and seeds in `nested` objects are passed over: a config that a model keeps also names folders."""
        if isinstance(value, Tensor | np.ndarray):
            self._note_array(value)
        elif isinstance(value, Real) and not isinstance(value, Integral):
            self._hash(f"float {self._floats.setdefault(float(np.nan_to_num(float(value))), len(self._floats))}")
        elif isinstance(value, Integral | np.bool_ | complex | torch.dtype):
            self._hash(str(value))
        elif isinstance(value, str):
            self._hash("" if nested else value)
        elif depth > _MOST_DEPTH or isinstance(value, nn.Module):
            pass
        elif isinstance(value, Mapping):
            self.note([item for item in value.items() if not (nested and "seed" in str(item[0]))], depth, nested)
        elif isinstance(value, list | tuple | set | frozenset):
            self._hash(f"{len(value)} items")
            for item in (sorted(value, key=str) if isinstance(value, set | frozenset) else value)[:_MOST_ITEMS]:
                self.note(item, depth + 1, nested)
        elif isinstance(value, partial):
            self.note([value.func, value.args, value.keywords], depth, nested)
        elif isinstance(value, slice | range):
            self.note([value.start, value.stop, value.step], depth, nested)
        elif hasattr(value, "__name__"):
            self._hash(str(value.__name__))
        else:
            self.note(getattr(value, "__dict__", {}), depth, nested=True)

    def note_modules(self, model: nn.Module) -> None:
        for each in model.modules():
            if uncompiled(each) is each:
                self.note(type(each))
                self.note(
                    {
                        key: value
                        for key, value in vars(each).items()
                        if key not in _MODULE_INTERNALS and "seed" not in key
                    }
                )
        self.note(list(model.parameters()))

    def _note_array(self, array: Any) -> None:
        if not self.summarises or (isinstance(array, Tensor) and array in self._known):
            return
        if isinstance(array, Tensor):
            self._known[array] = None
            array = (
                array.detach().to_dense().cpu().to(torch.complex128 if array.is_complex() else torch.float64).numpy()
            )
        self._hash(str(array.shape))
        if array.dtype.kind in "biufc":
            flat = np.nan_to_num(array.ravel()[:: array.size // _MOST_ELEMENTS + 1] * 1.0, posinf=1e30, neginf=-1e30)
            # Positive, so that a relative tolerance fits; and it changes if elements move or change sign.
            weights = np.cos(np.arange(flat.size, dtype=np.float64) ** 2)
            self._summaries.append(float((2 * np.abs(flat) + weights * (flat.real + flat.imag / 2)).sum()))

    def _hash(self, text: str) -> None:
        self._digest.update(text.encode(errors="replace") + b"\0")

    def part(self) -> dict[str, Any]:
        constants = [float(f"{each:.8g}") for each in (*self._floats, *self._summaries)]
        operations = self._digest.hexdigest()[:16]
        name = hashlib.sha256(" ".join([operations, *(f"{each:.4g}" for each in self._floats)]).encode()).hexdigest()[
            :16
        ]
        return {"digest": name, "operations": operations, "constants": constants}


def _tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    for item in value if isinstance(value, list | tuple) else ():
        yield from _tensors_in(item)


def take_fingerprint(code: OwnCode, config: Config, task: Task, device: torch.device) -> Fingerprint:
    """The same for every seed and device. Code that cannot run on a CPU gets one without an outcome."""
    failure = None
    for scenes in dict.fromkeys((_SCENES, config.recipe.phases[0].batch_size)):  # some losses need a whole batch
        with default_settings(), seeded(0), torch.compiler.set_stance("force_eager"):
            probe = _Probe(code, config, task)
            try:
                return probe.fingerprint(probe.run(min(scenes, task.length("train") or scenes)))
            except AllPairsError as error:
                failure = failure or error
        if device.type != "cpu":
            return probe.fingerprint(None)
    assert failure is not None
    raise failure


@contextmanager
def _blaming(part: str) -> Iterator[None]:
    try:
        yield
    except AllPairsError:
        raise
    except Exception as error:
        raise AllPairsError(f"{part} fails in a training step: {describe_failure(error)}") from error


class _Probe:
    def __init__(self, code: OwnCode, config: Config, task: Task) -> None:
        self.code, self.phase, self.task, self.known = code, config.recipe.phases[0], task, WeakIdKeyDictionary()
        self.model = code.build_model(config, task).train()
        with _blaming("the extra loss"):
            self.losses = code.build_losses()
        self.whole = nn.ModuleDict({"model": self.model, **self.losses})
        self.traces = {part: _Trace(self.known) for part in code.parts}
        if "model" in self.traces:
            self.traces["model"].note_modules(self.model)
        for loss in self.losses.values():
            self.traces["extra_loss"].note_modules(loss)
            self.traces["extra_loss"].note([loss.active(n / 1000) for n in range(1000)])
        self.known.update((each, None) for each in self.whole.parameters())

    def fingerprint(self, outcome: dict[str, list[float]] | None) -> Fingerprint:
        shapes = [(stored_name(name), tuple(each.shape)) for name, each in self.whole.named_parameters()]
        with seeded(0):
            mask = functional.dropout(torch.ones(64)).bool().numpy()
        platform = (
            f"allpairs {__version__}, torch {torch.__version__.split('+')[0]}, {np.packbits(mask).tobytes().hex()}"
        )
        parts = {name: trace.part() for name, trace in self.traces.items()}
        return Fingerprint(
            platform, hashlib.sha256(str(shapes).encode()).hexdigest()[:16], parts, outcome, self.code.sources
        )

    def _traced(self, part: str) -> AbstractContextManager[Any]:
        return self.traces.get(part) or nullcontext()

    def run(self, scenes: int) -> dict[str, list[float]]:
        drawn, outcome = self.task.batch(scenes), dict[str, list[float]]()
        images, labels = model_input(torch.from_numpy(drawn.images)), torch.from_numpy(drawn.labels)
        with _blaming("the optimizer"):
            optimizers = Optimizers(self.phase, self.whole.parameters(), self.code.optimizer)
        if self.code.optimizer:
            own = {key: value for key, value in vars(optimizers.each[0]).items() if not key.startswith("_")}
            self.traces["optimizer"].note([type(optimizers.each[0]), *own.pop("param_groups"), own])
        with _blaming("the model"), torch.no_grad(), self._traced("model"):
            outcome["logits"] = _numbers(self.model.eval()(images.clone()).flatten()[:64])
        self.model.train()
        for progress in _PROGRESS_OF_STEPS[: 1 if optimizers.needs_closure else None]:
            if set_progress := optional_method(self.model, "set_progress"):
                set_progress(progress)
            before = [each.detach().clone() for each in optimizers.parameters]
            backward = partial(
                self._backward, TrainBatch(images, labels, labels.new_empty(scenes, 0), scenes), optimizers, outcome
            )
            with _blaming("the optimizer"):
                if optimizers.needs_closure:  # a line search turns on rounding, so it is not traced
                    optimizers.step(backward)
                    break
                backward()
                with self._traced("optimizer"):
                    optimizers.step(lambda: None)
            if self.code.optimizer:
                steps = [(new.detach() - old).norm() for new, old in zip(optimizers.parameters, before, strict=True)]
                outcome.setdefault("update", _numbers(torch.stack(steps).norm()))
        return outcome

    def _backward(self, batch: TrainBatch, optimizers: Optimizers, outcome: dict[str, list[float]]) -> Tensor:
        optimizers.zero_grad()
        batch = batch._replace(images=batch.images.clone())
        self.known.update((each, None) for each in batch.tensors)
        features = any(loss.uses_features for loss in self.losses.values())
        with _blaming("the model"), with_features(self.model, features) as forward, self._traced("model"):
            output = forward(batch.images)
        self.known.update((each, None) for each in _tensors_in(output))
        if output.logits.shape != (wanted := (batch.rows, self.task.classes)):
            raise AllPairsError(
                f"in training the model must return logits of shape {wanted}, not {tuple(output.logits.shape)}"
            )
        terms = [functional.cross_entropy(output.logits.float(), batch.labels)]
        terms += [self._extra(loss, batch, output) for loss in self.losses.values()]
        with _blaming("the backward pass"):
            (total := torch.stack(terms).sum()).backward()
        gradients = [
            torch.zeros(()) if each.grad is None else each.grad.to_dense().norm().float()
            for each in optimizers.parameters
        ]
        outcome.setdefault("losses", _numbers(torch.stack(terms)))
        outcome.setdefault("gradients", _numbers(torch.stack(gradients)))
        for trace in self.traces.values():  # from here on, weights carry the rounding errors of a step
            trace.summarises = trace is self.traces.get("optimizer") and "update" not in outcome
        return total.detach()

    def _extra(self, loss: Loss, batch: TrainBatch, output: Output) -> Tensor:
        with _blaming("the extra loss"), self._traced("extra_loss"):
            value = loss(self.model, batch, output)
        return as_scalar(value, batch)


def _numbers(values: Tensor) -> list[float]:
    return [float(f"{each:.5g}") for each in values.detach().float().nan_to_num().flatten().tolist()]
