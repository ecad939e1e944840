"""Series into shapes. Places are percentages, so a chart fits any width without distortion."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple


@dataclass(frozen=True, slots=True)
class Series:
    name: str
    values: Sequence[float | None]  # one for each label; None is a gap, not a zero
    style: Literal["bar", "line", "dot", "limit"] = "bar"  # bars stack


class Shape(NamedTuple):
    """A box from (x, y) to (x2, y2), or a line between them."""

    kind: str
    colour: str
    x: float
    y: float
    x2: float
    y2: float
    title: str


@dataclass(frozen=True, slots=True)
class Chart:
    title: str
    note: str
    labels: Sequence[str]
    series: Sequence[Series]
    show: Callable[[float], str]
    least_top: float = 0.0

    @property
    def top(self) -> float:
        """A round figure that no stack or point is above."""
        bars = [s.values for s in self.series if s.style == "bar"]
        stacks = [sum(filter(None, column)) for column in zip(*bars, strict=True)]
        points = [value for s in self.series for value in s.values if value]
        most = max([self.least_top, *stacks, *points]) or 1.0
        unit = 10.0 ** math.floor(math.log10(most))
        return next(unit * n for n in (1, 2, 3, 4, 5, 6, 8, 10) if unit * n >= most * (1 - 1e-9))

    @property
    def legend(self) -> list[tuple[Series, str]]:
        return [(s, "limit" if s.style == "limit" else f"c{n}") for n, s in enumerate(self.series)]

    def shapes(self) -> Iterator[Shape]:
        top, step = self.top, 100 / len(self.labels)
        floors = [100.0] * len(self.labels)
        half = min(step * 0.38, 4)
        for series, colour in self.legend:
            last = None
            for n, value in enumerate(series.values):
                if value is None:
                    last = None
                    continue
                x, height = (n + 0.5) * step, 100 * value / top
                y, title = 100 - height, f"{self.labels[n]}, {series.name}: {self.show(value)}"
                if series.style == "bar":
                    floor, floors[n] = floors[n], floors[n] - height
                    if value:
                        yield Shape("bar", colour, x - half, floors[n], x + half, floor, title)
                elif series.style == "limit":
                    yield Shape("line", colour, x - step / 2, y, x + step / 2, y, title)
                else:
                    if last and series.style == "line":
                        yield Shape("line", colour, *last, x, y, title)
                    yield Shape("dot", colour, x, y, x, y, title)
                    last = x, y
