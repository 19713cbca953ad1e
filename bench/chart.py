"""Draws bars, side by side, as an SVG picture that suits light and dark pages."""

from dataclasses import dataclass
from html import escape

LABELS, PANEL, BAR, ROW, TOP = 120, 230, 150, 26, 62


@dataclass(frozen=True)
class Panel:
    """Its bars start at zero. The first is the one to stand out."""

    title: str
    form: str
    values: dict[str, float]


def text(x: float, y: float, words: str, weight: str = "normal") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" font-weight="{weight}">{escape(words)}</text>'


def bars(panel: Panel, left: int) -> list[str]:
    shapes = [text(left, TOP - 10, panel.title, "bold")]
    for row, value in enumerate(panel.values.values()):
        width, top = max(1, BAR * value / max(panel.values.values())), TOP + row * ROW
        colour = "#9aa4b0" if row else "#1a7f5a"
        shapes += [
            f'<rect x="{left}" y="{top}" width="{width:.1f}" height="18" fill="{colour}"/>',
            text(left + width + 6, top + 14, panel.form.format(value)),
        ]
    return shapes


def draw(title: str, panels: list[Panel]) -> str:
    names = panels[0].values
    width, height = LABELS + PANEL * len(panels), TOP + ROW * len(names) + 8
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            'font-family="sans-serif" font-size="13" fill="#1f2328">',
            f"<title>{escape(title)}</title>",
            f'<rect width="{width}" height="{height}" rx="6" fill="#fff"/>',
            text(12, 24, title, "bold"),
            *(text(12, TOP + row * ROW + 14, name) for row, name in enumerate(names)),
            *(shape for at, each in enumerate(panels) for shape in bars(each, LABELS + at * PANEL)),
            "</svg>\n",
        ]
    )
