"""Reading the files of format version 1 as today's. `CountingNet` renames its own old weights as it loads them."""

from typing import Any

WITHOUT_AGREEMENT = "{} without agreement"


def config_from_version_1(values: dict[str, Any]) -> dict[str, Any]:
    request, phase = values["request"], values["recipe"]
    dropped = request["recipe"] == "strict" and request["task"][0].isdigit() and not phase["agreement_until"]
    in_file = "model" in request["code"] and ".py:" in request["model"]
    return values | {
        "recipe": {"phases": [phase]},
        "recipe_name": WITHOUT_AGREEMENT.format("strict") if dropped else request["recipe"],
        "named_by": {"model": request["model"]} if in_file else {},
        "fingerprint": None,
    }


def checkpoint_from_version_1(state: dict[str, Any]) -> dict[str, Any]:
    weights = state["objective"]
    return {
        "phase": 0,
        "drawn": [_first_unseen(state["planner"]), 0],
        "phase_start": [0, 0, 0.0, 0],
        "model": {key.removeprefix("model."): each for key, each in weights.items() if key.startswith("model.")},
        "losses": {f"0.agreement.loss.{key}": each for key, each in weights.items() if key.startswith("projection.")},
        "loader": {"sampler": state["planner"], "unreported": state["unheard"], "counters": state["counters"]},
        **{key: state[key] for key in ("optimizers", "counters", "seconds", "points")},
    }


def _first_unseen(sampler: dict[str, Any]) -> int:
    """The position after the last fresh scene that was trained on."""
    return sampler["pending"][0][2][0] if sampler["pending"] else sampler["counters"][2]
