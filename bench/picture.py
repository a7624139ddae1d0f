"""Draws docs/speed.svg, the README's picture, from the two main tables of docs/performance.md.

    python bench/picture.py

Those tables are run.py's, so the page is the one place that holds the results.
"""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"

# By the heading of a table's section, what its ratios compare pb with.
PANELS = {
    "One H200 GPU": "against PyTorch, eager or compiled",
    "Two CPU cores": "against ONNX Runtime, OpenVINO and PyTorch",
}
CAPTION = "pb's speed over that of the fastest peer, on a logarithmic scale"

# In pixels. A bar starts at a ratio of 1, and goes to the left where pb is slower.
PANEL_WIDTH, LABEL_WIDTH, LONGEST_BAR = 380, 125, 175
TOP, ROW_HEIGHT, BAR_HEIGHT = 44, 17, 11
# Both have enough contrast on a white page and on a black one, so the picture has no background.
TEXT_COLOUR, BAR_COLOUR = "#737d88", "#3987e5"


def ratios_under(heading: str, page: str) -> dict[str, float]:
    """By workload, from the section's first table."""
    lines = page.split(f"\n## {heading}\n")[1].splitlines()
    groups = itertools.groupby(lines, lambda line: line.startswith("|"))
    table = next(group for is_table, group in groups if is_table)
    titles, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in table)
    column = [title.lower() for title in titles].index("ratio")
    return {row[0]: float(row[column]) for row in rows}


def panel(left: int, heading: str, ratios: dict[str, float], greatest: float) -> Iterator[str]:
    yield f'<text x="{left}" y="15" font-size="14" font-weight="bold">{heading}</text>'
    yield f'<text x="{left}" y="32">{PANELS[heading]}</text>'
    origin = left + LABEL_WIDTH
    for number, (name, ratio) in enumerate(sorted(ratios.items(), key=lambda row: -row[1])):
        top, length = TOP + number * ROW_HEIGHT, LONGEST_BAR * math.log(ratio, greatest)
        start, end = sorted([origin, origin + length])
        bar = f'x="{start:.1f}" y="{top + 2}" width="{end - start:.1f}" height="{BAR_HEIGHT}"'
        yield f'<text x="{left}" y="{top + 12}">{name}</text>'
        yield f'<rect {bar} fill="{BAR_COLOUR}"/>'
        yield f'<text x="{end + 5:.1f}" y="{top + 12}">{ratio:.2f}&#215;</text>'
    yield f'<path d="M{origin} {TOP}v{len(ratios) * ROW_HEIGHT}" stroke="{TEXT_COLOUR}"/>'


def draw(page: str) -> str:
    tables = {heading: ratios_under(heading, page) for heading in PANELS}
    greatest = max(ratio for ratios in tables.values() for ratio in ratios.values())
    row_count = max(map(len, tables.values()))
    width, height = PANEL_WIDTH * len(tables), TOP + ROW_HEIGHT * row_count + 26
    size = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    style = f'font-family="sans-serif" font-size="12" fill="{TEXT_COLOUR}"'
    lines = [f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>']
    for number, (heading, ratios) in enumerate(tables.items()):
        lines += panel(number * PANEL_WIDTH, heading, ratios, greatest)
    return "\n".join([*lines, f'<text y="{height - 6}">{CAPTION}</text>', "</svg>", ""])


if __name__ == "__main__":
    (DOCS / "speed.svg").write_text(draw((DOCS / "performance.md").read_text()))
