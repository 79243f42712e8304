"""A bar for each row's time and a dot for its memory, both as multiples of their targets."""

_LEFT, _TOP, _LINE = 310, 44, 13  # pixels
_UNIT, _MOST = 200, 2.5  # the pixels of a target, and the longest bar in targets


def draw(results):
    width, height = _LEFT + _UNIT * _MOST + 40, _TOP + _LINE * len(results) + 8
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height}" font-family="sans-serif" '
        'font-size="10">',
        '<rect width="100%" height="100%" fill="white"/>',
        _text(_LEFT, 14, "Time (bar) and memory (dot), as multiples of their targets", "start"),
    ]
    for index, result in enumerate(results):
        parts += _row(result, _TOP + _LINE * index)
    for share, label, color in ((0.5, "0.5", "#bbb"), (1, "target", "black"), (2, "2", "#bbb")):
        parts.append(f'<path d="M{_x(share):.0f} {_TOP - 6}V{height - 6}" stroke="{color}"/>')
        parts.append(_text(_x(share), _TOP - 10, label, "middle"))
    return "\n".join([*parts, "</svg>\n"])


def _row(result, top):
    yield _text(_LEFT - 6, top + 9, result.name.removesuffix("/cli"), "end")
    if share := result.shares.get("time"):
        color = "#7fb2dd" if share <= 1 else "#f0a35e"
        yield f'<rect x="{_LEFT}" y="{top + 1}" width="{_x(share) - _LEFT:.0f}" height="10" fill="{color}"/>'
        if share > _MOST:
            yield _text(_x(share) + 6, top + 9, f"{share:.1f}", "start")
    if share := result.shares.get("memory"):
        yield f'<circle cx="{_x(share):.0f}" cy="{top + 6}" r="2.5" fill="{"#123" if share <= 1 else "#c20"}"/>'


def _x(share):
    return _LEFT + _UNIT * min(share, _MOST)


def _text(x, y, words, anchor):
    return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}">{words}</text>'
