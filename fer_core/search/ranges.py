"""A continuous range of a setting, written LOW..HIGH."""

import numpy as np

from fer_core.settings.spelling import value_text

POINTS = 301


class Range(tuple[float, ...]):
    """Its values are so close together that a search sees a continuum. Listing them keeps every trial's name short,
    and lets a range be sampled, and its duplicates found, as any other axis is."""

    @classmethod
    def between(cls, low: float, high: float, on_log_scale: bool) -> "Range":
        points = (np.geomspace if on_log_scale else np.linspace)(low, high, POINTS).tolist()
        digits = 3 if on_log_scale and high >= 10 * low else 4
        rounded = [round(point) if isinstance(low, int) else float(f"{point:.{digits}g}") for point in points]
        return cls(sorted({low, high, *(point for point in rounded if low < point < high)}))

    def including(self, value: float) -> "Range":
        """With `value` itself, if it lies within."""
        return Range(sorted({*self, value})) if self[0] <= value <= self[-1] else self

    def __str__(self) -> str:
        return f"{value_text(self[0])}..{value_text(self[-1])}"
