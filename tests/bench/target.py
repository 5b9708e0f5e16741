"""What a target is, and the table of results."""

import enum
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import geometric_mean

from bench.session import Session


class Scale(enum.Enum):
    TIMES_AS_FAST = enum.auto()  # the peer's time over ours; higher is better
    SHARE = enum.auto()  # ours over the peer's; lower is better
    AMOUNT = enum.auto()  # ours alone; lower is better


@dataclass(frozen=True)
class Row:
    """One measurement, as costs: times, sizes. A row that is not `judged` is only reported."""

    subject: str
    ours: float
    peer: float | None
    unit: str
    judged: bool = True


Measure = Callable[[Session], Iterable[Row]]


@dataclass(frozen=True)
class Target:
    name: str
    work: str
    scale: Scale
    floor: float  # 0 for work that is only reported
    goal: float
    measure: Measure

    def score(self, row: Row) -> float | None:
        if self.scale is Scale.AMOUNT:
            return row.ours
        if row.peer is None:
            return None
        return row.peer / row.ours if self.scale is Scale.TIMES_AS_FAST else row.ours / row.peer

    def verdict(self, score: float) -> str:
        sign = 1 if self.scale is Scale.TIMES_AS_FAST else -1
        if sign * score >= sign * self.goal:
            return "goal"
        return "floor" if sign * score >= sign * self.floor else "**missed**"

    def is_published(self, row: Row) -> bool:
        """The docs show the judged rows, and the losses: below the floor, or behind a peer."""
        score = self.score(row)
        if score is None:
            return False
        if self.floor:
            return row.judged or self.verdict(score) == "**missed**"
        return self.scale is Scale.TIMES_AS_FAST and score < 1

    def markdown(self, row: Row) -> str:
        score = self.score(row)
        bound = "≥" if self.scale is Scale.TIMES_AS_FAST else "≤"
        cells = [self.name, self.work, row.subject, f"{_figure(row.ours)} {row.unit}"]
        cells.append("" if row.peer is None else f"{_figure(row.peer)} {row.unit}")
        cells.append("" if score is None else _figure(score))
        if self.floor and row.judged and score is not None:
            cells += [f"{bound} {self.floor:,g}", f"{bound} {self.goal:,g}", self.verdict(score)]
        else:
            cells += ["", "", ""]
        return f"| {' | '.join(cells)} |"


HEADER = """\
| Target | Work, and peer | On | symd | Peer | Result | Floor | Goal | Reaches |
|---|---|---|--:|--:|--:|--:|--:|---|"""


def target(
    name: str, work: str, scale: Scale, *, floor: float = 0, goal: float = 0
) -> Callable[[Measure], Target]:
    """Marks a function that yields a target's rows. Targets with two floors share a name."""
    return lambda measure: Target(name, work, scale, floor, goal, measure)


def name_order(name: str) -> tuple[bool, str]:
    """T2 comes before T10, and both before the targets without a number."""
    return not re.match(r"T\d", name), re.sub(r"\d+", lambda number: number[0].zfill(3), name)


def mean_row(rows: list[Row]) -> list[Row]:
    """The geometric mean of some rows, if there are any."""
    if not rows:
        return []
    ours = geometric_mean(row.ours for row in rows)
    peer = geometric_mean(row.peer for row in rows if row.peer is not None)
    return [Row(f"mean of {', '.join(row.subject for row in rows)}", ours, peer, rows[0].unit)]


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.5 else f"{value:.3g}"
