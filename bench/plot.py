"""Draws figures against the size of a message, as SVG."""

from __future__ import annotations

import math
from dataclasses import dataclass
from html import escape

WIDTH, HEIGHT = 760, 420
LEFT, RIGHT, TOP, BOTTOM = 64, 730, 44, 370
COLOURS = ["#d55e00", "#0072b2", "#009e73", "#cc79a7", "#555555"]  # told apart with any colour vision

Curves = dict[str, dict[int, float]]


def size_name(size: int) -> str:
    for unit, name in ((1 << 20, "MiB"), (1 << 10, "KiB")):
        if size >= unit and size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size} B"


@dataclass
class Axis:
    ticks: list[float]
    is_logarithmic: bool
    start: int
    end: int

    def place(self, value: float) -> float:
        scale = math.log if self.is_logarithmic else float
        low, high = scale(self.ticks[0]), scale(self.ticks[-1])
        return round(self.start + (self.end - self.start) * (scale(value) - low) / (high - low), 1)


def decades(values: list[float]) -> list[float]:
    lowest, highest = math.floor(math.log10(min(values))), math.floor(math.log10(max(values))) + 1
    return [10.0**power for power in range(lowest, highest + 1)]


def even_steps(values: list[float]) -> list[float]:
    decade = 10.0 ** math.floor(math.log10(max(values) / 8))
    step = next(decade * factor for factor in (1, 2, 5, 10) if 8 * decade * factor >= max(values))
    return [step * index for index in range(math.ceil(max(values) / step) + 1)]


def text(x: float, y: float, anchor: str, words: str) -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{escape(words)}</text>'


def line(points: list[tuple[float, float]], colour: str = "#dddddd", width: float = 1) -> str:
    path = " ".join(f"{x:g},{y:g}" for x, y in points)
    return f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="{width}"/>'


def grid(across: Axis, up: Axis) -> list[str]:
    parts = [text((LEFT + RIGHT) / 2, BOTTOM + 40, "middle", "size of the message")]
    for size in across.ticks:
        x = across.place(size)
        parts += [line([(x, TOP), (x, BOTTOM)]), text(x, BOTTOM + 18, "middle", size_name(int(size)))]
    for value in up.ticks:
        y = up.place(value)
        parts += [line([(LEFT, y), (RIGHT, y)]), text(LEFT - 6, y + 4, "end", f"{value:,.10g}")]
    return parts


def draw(title: str, curves: Curves, is_logarithmic: bool) -> str:
    """The first curve is bold and on top. The sizes are its powers of two, from 1 to a power of four."""
    values = [value for curve in curves.values() for value in curve.values()]
    across = Axis([*sorted(next(iter(curves.values())))[::2]], True, LEFT, RIGHT)
    up = Axis(decades(values) if is_logarithmic else even_steps(values), is_logarithmic, BOTTOM, TOP)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" '
        f'viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="12">',
        f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>',
        f'<g font-size="15">{text(LEFT, TOP - 16, "start", title)}</g>',
        *grid(across, up),
    ]
    for index, (name, curve) in reversed(list(enumerate(curves.items()))):
        colour, width = COLOURS[index], 1.5 if index else 3
        y = TOP + 18 * (index + 1)
        parts += [
            line([(across.place(size), up.place(value)) for size, value in curve.items()], colour, width),
            line([(LEFT + 12, y), (LEFT + 40, y)], colour, width),
            text(LEFT + 46, y + 4, "start", name),
        ]
    return "\n".join([*parts, "</svg>\n"])
