"""Settings as people write and read them."""

from collections.abc import Mapping, Sequence
from typing import Any


def with_learner(axes: Mapping[str, Sequence[Any]], learners: Sequence[str]) -> dict[str, Sequence[Any]]:
    """Naming an optimiser chooses its learner, in place of `learners`.

    `optimizer=ridge` is another way to write `learner=ridge`, and then `epochs` is one to write `penalties`.
    """
    axes = dict(axes)
    if "optimizer" in axes:
        optimizers = axes.pop("optimizer")
        named = list(dict.fromkeys("ridge" if name == "ridge" else "descent" for name in optimizers))
        if "ridge" in named or "descent" not in learners:
            axes.setdefault("learner", named)
        if others := [name for name in optimizers if name != "ridge"]:
            axes["optimizer"] = others
        if "ridge" in named and others and "epochs" in axes:
            axes.setdefault("penalties", axes["epochs"])
    if list(axes.get("learner", learners)) == ["ridge"] and "epochs" in axes:
        axes.setdefault("penalties", axes.pop("epochs"))
    return axes


def settings_text(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value_text(value)}" for name, value in settings.items() if value != "")


def value_text(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value).lower() if isinstance(value, bool) else str(value)
