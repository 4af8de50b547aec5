"""Draws speeds as bars that go right from 1x for a win and left for a loss, on a logarithmic scale."""

import html
import math
from collections.abc import Mapping

WIDTH, NAMES_WIDTH, MARGIN, LINE = 820, 230, 50, 18
WIN, LOSS, INK, GRID = "#1f6fb2", "#d1682c", "#24292f", "#d8dee4"
Speeds = Mapping[str, float]


def text(x: float, y: float, words: str, anchor: str, weight: str = "normal") -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" font-weight="{weight}"'
    return f"<text {place}>{html.escape(words)}</text>"


def draw(panels: Mapping[str, Speeds]) -> str:
    """`panels` maps a title to speeds by name. They share one scale."""
    doublings = [math.log2(speed) for speeds in panels.values() for speed in speeds.values()]
    low, high = min([0, *doublings]), max([1, *doublings])

    def x_of(speed: float) -> float:
        return (
            NAMES_WIDTH
            + MARGIN
            + (math.log2(speed) - low) / (high - low) * (WIDTH - NAMES_WIDTH - 2 * MARGIN)
        )

    parts, top = [], 0
    for title, speeds in panels.items():
        parts.append(text(12, top + 24, title, "start", "bold"))
        top += 3 * LINE
        for tick in (2.0**n for n in range(math.ceil(low), math.floor(high) + 1)):
            line = f'd="M{x_of(tick):.1f} {top}v{len(speeds) * LINE}" stroke="{INK if tick == 1 else GRID}"'
            parts += [f"<path {line}/>", text(x_of(tick), top - 6, f"{tick:g}x", "middle")]
        for name, speed in sorted(speeds.items(), key=lambda item: -item[1]):
            left, right = sorted([x_of(1), x_of(speed)])
            colour, x, anchor = (WIN, right + 5, "start") if speed >= 1 else (LOSS, left - 5, "end")
            parts.append(
                f'<rect x="{left:.1f}" y="{top + 3}" width="{right - left:.1f}" height="12" fill="{colour}"/>'
            )
            parts += [text(NAMES_WIDTH, top + 13, name, "end"), text(x, top + 13, f"{speed:.2f}x", anchor)]
            top += LINE
    size = f'width="{WIDTH}" height="{top + LINE}"'
    font = f'font-family="sans-serif" font-size="12" fill="{INK}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>'
    return "\n".join([start, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
