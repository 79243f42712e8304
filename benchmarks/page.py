"""Writes the tables and the chart between the markers of docs/performance.md."""

from benchmarks import chart

_START, _END = "<!-- results -->", "<!-- end of results -->"
_TITLES = {
    "convert": "Conversion, beside the floor",
    "layout": "Other layouts, beside the floor",
    "peer": "Conversion, beside CTranslate2's converter",
    "verify": "Conversion with verification, beside loading the result",
    "publish": "`publish`, beside `convert` and `hf upload`",
    "help": "`--help`, beside importing numpy and typer",
    "inspect": "`inspect`, beside importing numpy and typer",
    "mirror": "`mirror`, beside one `publish` a model",
    "mirror-again": "`mirror` with nothing to do, beside its first run",
}
_COLUMNS = {
    "Source": lambda result: result.source_bytes and result.source,
    "Size": lambda result: result.source_bytes and _bytes(result.source_bytes),
    "To": lambda result: result.target + " (API)" * (result.via == "api"),
    "Runs": lambda result: result.rounds,
    "Time": lambda result: f"{result.seconds:.2f} s",
    "Beside": lambda result: result.beside and f"{result.beside:.2f} s",
    "Ratio": lambda result: result.ratio and f"{result.ratio:.2f}",
    "At most": lambda result: result.limit,
    "Memory": lambda result: _bytes(result.memory),
    "Allowed": lambda result: result.memory_limit and _bytes(result.memory_limit),
    "Result": lambda result: result.shares and result.verdict,
}


def has_markers(page):
    return page.is_file() and all(page.read_text().count(marker) == 1 for marker in (_START, _END))


def write(page, results):
    # The tiny conversions have a target only for their memory, which they are far from.
    charted = [result for result in results if result.limit or (result.shares and result.size != "tiny")]
    picture = page.with_suffix(".svg")
    picture.write_text(chart.draw([result for group in _TITLES for result in charted if result.group == group]))
    parts = [f"Of the measured rows, {_count(results, 'time')}, and {_count(results, 'memory')}."]
    if failed := [f"`{result.name}`" for result in results if result.failure]:
        parts.append(f"A command failed in {', '.join(failed)}.")
    parts.append(f"![Each row's time and memory, as a multiple of its target]({picture.name})")
    for group, title in _TITLES.items():
        if own := [result for result in results if result.group == group and not result.failure]:
            parts += [f"### {title}", _table(own)]
    before, rest = page.read_text().split(_START)
    page.write_text("\n\n".join([before + _START, *parts, _END + rest.split(_END)[1]]))


def _count(results, what):
    shares = [result.shares[what] for result in results if what in result.shares]
    return f"{sum(share <= 1 for share in shares)} of {len(shares)} meet their target for {what}"


def _table(results):
    columns = {title: [str(cell(result) or "") for result in results] for title, cell in _COLUMNS.items()}
    columns = [[title, "---", *cells] for title, cells in columns.items() if any(cells)]
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))


def _bytes(count):
    return f"{count / 1e9:.2f} GB" if count >= 1e9 else f"{count / 1e6:.{int(count < 1e7)}f} MB"
