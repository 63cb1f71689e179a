"""The table, and the chart."""

from benchmark.results import Result

COLOURS = {
    "stock": "#a9b1ba",
    "lightning": "#7d8791",
    "tuned": "#4a545e",
    "preloaded": "#24303c",
    "trainer": "#d9480f",
    "graphs": "#f08c00",
}


def rounded(rate: float) -> str:
    return f"{float(f'{rate:.3g}'):,g}"


def rate_cell(result: Result, column: str) -> str:
    mode = result.behind(column).removeprefix("preloaded-")
    return rounded(result.rate(column)) + f", {mode}" * (mode != column)


def ratio_cell(result: Result, column: str) -> str:
    ratios = result.ratios(result.behind(column))
    spread = f" ({min(ratios):.2f} to {max(ratios):.2f})" * (len(ratios) > 1)
    return f"**{result.ratio(column):.2f}**{spread}"


def cells(result: Result, peak_flops: float) -> dict[str, str]:
    columns = result.columns()
    row = {f"{column}, samples/s": rate_cell(result, column) for column in columns}
    row |= {f"**x {column}**": ratio_cell(result, column) for column in columns[1:]}
    row[f"share of peak: {', '.join(columns)}"] = ", ".join(
        f"{result.rate(column) * result.workload.flops / peak_flops:.0%}" for column in columns
    )
    row["peak memory, MB, likewise"] = ", ".join(
        f"{result.peak_bytes(column) / 1e6:.0f}" for column in columns
    )
    if result.starts:
        row[f"first step, s: {', '.join(result.starts)}"] = ", ".join(
            f"{seconds:.2f}" for seconds in result.starts.values()
        )
    row["largest difference in loss"] = f"{result.loss_difference():.0e}"
    return row


def table(results: list[Result], peak_flops: float) -> str:
    """In Markdown, with a column for each workload."""
    columns = [cells(result, peak_flops) for result in results]
    rows = [["", *(f"`{result.workload.name}`" for result in results)]]
    rows += [[title, *(column.get(title, "") for column in columns)] for title in columns[0]]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def chart(results: list[Result]) -> str:
    """In SVG. Each workload's bars are scaled to its fastest contender."""
    shapes = []
    top = 30
    for result in results:
        shapes.append(
            f'<text x="12" y="{top + 13}" font-weight="bold">{result.workload.name}</text>'
        )
        fastest = max(map(result.rate, result.columns()))
        for column in sorted(result.columns(), key=list(COLOURS).index):
            length = round(430 * result.rate(column) / fastest)
            colour = COLOURS[column]
            shapes += [
                f'<text x="174" y="{top + 13}" text-anchor="end">{column}</text>',
                f'<rect x="182" y="{top}" width="{length}" height="16" fill="{colour}"/>',
                f'<text x="{188 + length}" y="{top + 13}">{rounded(result.rate(column))}</text>',
            ]
            top += 19
        top += 14
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="690" height="{top}"',
            '     font-family="sans-serif" font-size="13" fill="#1c2128">',
            '<rect width="100%" height="100%" fill="white"/>',
            '<text x="182" y="19">samples a second; longer is faster</text>',
            *shapes,
            "</svg>\n",
        ]
    )
