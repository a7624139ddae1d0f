"""The README's picture shows the figures of the performance page."""

from xml.etree import ElementTree

import picture


def test_the_picture_is_up_to_date(root):
    drawn = picture.draw((root / "docs/performance.md").read_text())
    assert (root / "docs/speed.svg").read_text() == drawn, "run python bench/picture.py"
    assert "(docs/speed.svg)" in (root / "README.md").read_text()


def test_a_bar_is_as_long_as_the_logarithm_of_its_ratio():
    table = "| workload | ratio | error |\n|--|--:|--|\n| a | 0.5 | |\n| b | 4 | |\n| c | 2 | |\n"
    page = "".join(f"\n## {name}\n\nText\n\n{table}\n| d | 9 |\n" for name in picture.PANELS)
    bars = ElementTree.fromstring(picture.draw(page)).findall("{*}rect")
    origin, half = picture.LABEL_WIDTH, picture.LONGEST_BAR / 2
    assert len(bars) == 3 * len(picture.PANELS)
    spans = [(float(bar.get("x")), float(bar.get("width"))) for bar in bars[:3]]
    assert spans == [(origin, 2 * half), (origin, half), (origin - half, half)]
