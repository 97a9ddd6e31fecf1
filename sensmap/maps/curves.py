"""The limit curves that a map can hold, and their names."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from sensmap.errors import SensmapError

PERCENTILE_RANGE = (0.01, 99.99)
COMPLETENESS_RANGE = (5.0, 99.9)


@dataclass(frozen=True)
class Curve:
    """`MEAN`, a percentile of ΔC at fitted amplitude (`P`), or a true-flux completeness (`C`)."""

    kind: Literal["MEAN", "P", "C"]
    percent: float = 50.0

    @classmethod
    def from_name(cls, name: str) -> "Curve":
        """The curve that `name` stands for, such as ``"P2_3"``."""
        if name == "MEAN":
            return MEAN
        return cls("P" if name[0] == "P" else "C", float(name[1:].replace("_", ".")))

    @property
    def name(self) -> str:
        return "MEAN" if self.kind == "MEAN" else f"{self.kind}{self.percent:g}".replace(".", "_")

    @property
    def meaning(self) -> str:
        """Words for summaries and legends, which keep P10 apart from 90% completeness."""
        if self.kind == "C":
            return f"{self.percent:g}% of sources of this true flux are detected"
        if self.kind == "P":
            return f"{100 - self.percent:g}% of sources fitted at this flux pass"
        return "sources fitted at this flux reach the threshold on average"


MEAN = Curve("MEAN")


def requested_curves(
    percentiles: Iterable[float] = (), completeness: Iterable[float] = ()
) -> tuple[Curve, ...]:
    """`MEAN`, then the curves asked for, each once."""
    curves = [MEAN]
    curves += [Curve("P", _percent(p, "percentile", PERCENTILE_RANGE)) for p in percentiles]
    curves += [Curve("C", _percent(c, "completeness", COMPLETENESS_RANGE)) for c in completeness]
    return tuple({curve.name: curve for curve in curves}.values())


def _percent(value: float, option: str, limits: tuple[float, float]) -> float:
    if not limits[0] <= value <= limits[1]:
        raise SensmapError(
            f"{option} is in per cent, from {limits[0]:g} to {limits[1]:g}; got {value:g}"
        )
    return float(value)
