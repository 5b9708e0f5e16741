"""Puts results into docs/benchmarks.md, and draws them as its chart."""

import math
import re
from html import escape

from bench.target import HEADER, name_order
from support.paths import BUILD, ROOT

REPORT = BUILD / "benchmarks.md"
PAGE = ROOT / "docs/benchmarks.md"
CHART = ROOT / "docs/benchmarks.svg"
RESULTS = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- end of results -->)", re.DOTALL)

ROW_HEIGHT = 20
TOP = 56
FLOOR_X = 560
DOUBLING_WIDTH = 60
WIDTH = 900
COLORS = {"goal": "#1a7f37", "floor": "#0969da", "**missed**": "#cf222e"}


def _cells(row: str) -> list[str]:
    return [cell.strip() for cell in row.split("|")[1:-1]]


def write_report(machine: str, rows: list[str]) -> None:
    """Every row of this run, outside what is committed."""
    REPORT.write_text("\n".join([machine, "", HEADER, *rows, ""]))


def write(machine: str, measured: set[str], rows: list[str]) -> None:
    """Rows of the targets that were not measured stay as they are."""
    page = PAGE.read_text()
    (section,) = RESULTS.findall(page)
    old = section.partition(HEADER)[2].strip().splitlines()
    rows = rows + [row for row in old if _cells(row)[0] not in measured]
    rows.sort(key=lambda row: name_order(_cells(row)[0]))

    image = f"![Each result beside its floor and its goal]({CHART.name})"
    results = "\n".join([machine, "", image, "", HEADER, *rows, ""])
    PAGE.write_text(RESULTS.sub(lambda _: results, page))
    CHART.write_text(chart([cells for cells in map(_cells, rows) if cells[-1]]))


def _number(cell: str) -> float:
    return float(cell.lstrip("≥≤ ").replace(",", ""))


def _x(value: str, floor: str) -> float:
    """To the right is better, whichever way the target counts."""
    doublings = math.log2(max(_number(value), 1e-9) / _number(floor))
    return FLOOR_X + DOUBLING_WIDTH * min(max(doublings * (1 if "≥" in floor else -1), -1), 4.5)


def _bar(cells: list[str], y: int) -> str:
    name, work, subject, _, _, result, floor, goal, verdict = cells
    x, goal_x = _x(result, floor), _x(goal, floor)
    label = f"{work.partition(';')[0]}: {re.sub('^mean of .*', 'large binaries', subject)}"
    return (
        f'<text x="8" y="{y}" font-weight="bold">{escape(name)}</text>'
        f'<text x="80" y="{y}">{escape(label)}</text>'
        f'<rect x="{min(x, FLOOR_X):.0f}" y="{y - 10}" width="{abs(x - FLOOR_X) + 1:.0f}" '
        f'height="12" fill="{COLORS[verdict]}"/>'
        f'<path d="M{goal_x:.0f} {y - 13}v18" stroke="#000" stroke-width="2"/>'
        f'<text x="{max(x, goal_x) + 6:.0f}" y="{y}">{result}</text>'
    )


def chart(judged: list[list[str]]) -> str:
    height = TOP + ROW_HEIGHT * len(judged)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        '<text x="8" y="18">Each bar starts at its floor, and a black tick marks the goal. '
        "Further right is better; the number is the result in the table.</text>",
    ]
    for doublings in range(5):
        x, label = (
            FLOOR_X + DOUBLING_WIDTH * doublings,
            f"{2**doublings}x" if doublings else "floor",
        )
        lines.append(
            f'<path d="M{x} {TOP - 14}V{height}" stroke="#d0d7de"/>'
            f'<text x="{x}" y="{TOP - 18}" text-anchor="middle" fill="#57606a">{label}</text>'
        )
    lines += [_bar(cells, TOP + ROW_HEIGHT * i) for i, cells in enumerate(judged)]
    return "\n".join([*lines, "</svg>\n"])
