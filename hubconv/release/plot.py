"""verification.svg: the error of each output against the tolerance, on a logarithmic scale."""

import math
from html import escape

from hubconv.progress import scientific
from hubconv.verification.report import Report

_WIDTH, _HEIGHT = 720, 300
_LEFT, _RIGHT, _TOP, _BOTTOM = 76, 700, 40, 210
_INK, _GRID, _GOOD, _BAD = "#374151", "#e5e7eb", "#2563eb", "#dc2626"
_MOST_LABELS = 28


def plot(report: Report) -> bytes:
    points = [item for check in report.checks if check.name == "outputs" for item in check.measurements]
    title = "Error of each output, relative to the source" if points else "No outputs were compared"
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{_HEIGHT}" viewBox="0 0 {_WIDTH} {_HEIGHT}"'
        f' font-family="sans-serif" font-size="12" fill="{_INK}" role="img">',
        f"<title>{title}</title>",
        f'<rect width="{_WIDTH}" height="{_HEIGHT}" rx="8" fill="#fff"/>',
        f'<text x="{_LEFT}" y="24" font-size="14" font-weight="bold">{title}</text>',
        *(_chart([(item.name, item.error) for item in points], report.tolerance) if points else []),
        "</svg>\n",
    ]
    return "\n".join(lines).encode()


def _chart(points: list[tuple[str, float | None]], tolerance: float) -> list[str]:
    lowest = min(-8, math.floor(math.log10(tolerance)))
    highest = math.ceil(math.log10(2 * max(tolerance, *(error or 0 for _, error in points))))

    def height(error: float | None) -> float:
        exponent = highest if error is None else math.log10(max(error, 10.0**lowest))
        return round(_BOTTOM - (exponent - lowest) / (highest - lowest) * (_BOTTOM - _TOP), 1)

    def rule(y: float, style: str) -> str:
        return f'<line x1="{_LEFT}" x2="{_RIGHT}" y1="{y}" y2="{y}" {style}/>'

    lines = []
    for exponent in range(lowest, highest + 1):
        y, label = height(10.0**exponent), f"{'≤ ' if exponent == lowest else ''}1e{exponent}"
        lines += [rule(y, f'stroke="{_GRID}"'), f'<text x="{_LEFT - 8}" y="{y + 4}" text-anchor="end">{label}</text>']
    y = height(tolerance)
    lines.append(rule(y, f'stroke="{_BAD}" stroke-dasharray="6 4"'))
    lines.append(
        f'<text x="{_RIGHT}" y="{y - 5}" text-anchor="end" fill="{_BAD}">tolerance {scientific(tolerance)}</text>'
    )
    places = [round(_LEFT + (index + 0.5) * (_RIGHT - _LEFT) / len(points), 1) for index in range(len(points))]
    path = " ".join(f"{x},{height(error)}" for x, (_, error) in zip(places, points, strict=True))
    lines.append(f'<polyline points="{path}" fill="none" stroke="{_GOOD}" stroke-opacity="0.35" stroke-width="2"/>')
    every = -(-len(points) // _MOST_LABELS)
    for index, (x, (name, error)) in enumerate(zip(places, points, strict=True)):
        colour = _GOOD if error is not None and error <= tolerance else _BAD
        lines.append(f'<circle cx="{x}" cy="{height(error)}" r="3.5" fill="{colour}"/>')
        if (len(points) - 1 - index) % every == 0:
            where = f"translate({x + 4} {_BOTTOM + 14}) rotate(-40)"
            lines.append(f'<text transform="{where}" text-anchor="end" font-size="11">{escape(name)}</text>')
    return lines
