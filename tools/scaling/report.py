"""The tables, and the chart."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from scaling.study import Network, Point
from scaling.timing import Timing

TITLES = {
    "weak": "Weak scaling: each rank keeps its batch",
    "strong": "Strong scaling: the ranks share one batch",
}


def table(points: list[Point]) -> str:
    """In Markdown."""
    titles = ["ranks", "global batch", "samples/s", "efficiency", "in communication", "source   "]
    rows = [titles, ["-" * len(title) for title in titles]]
    rows += [
        [
            f"{point.ranks:,}",
            f"{point.global_batch_size:,}",
            f"{float(f'{point.samples_per_second:.3g}'):,.10g}",
            f"{point.efficiency:.0%}",
            f"{point.communication_share:.0%}",
            "projected" if point.is_projected else "measured ",
        ]
        for point in points
    ]
    widths = [len(title) for title in titles]
    return "\n".join(f"| {' | '.join(map(str.rjust, row, widths))} |" for row in rows)


def notes(timings: list[Timing], network: Network) -> list[str]:
    """What the figures rest on. The last timing is that of the largest world size."""
    last = timings[-1]
    found = [
        f"An all-reduce over {last.backend} on {last.world_size} ranks has a latency of "
        f"{network.latency_seconds * 1e6:.1f} microseconds a round, and sends "
        f"{network.bytes_per_second / 1e9:.2f} GB/s. The gradients have "
        f"{last.gradient_bytes / 1e6:.2f} MB.",
        "Projected rows are computed from those three figures, and were not run.",
    ]
    if last.machines == 1:
        found.append("All ranks were on one machine. Across a network, expect less than projected.")
    if last.communication_seconds is None:
        found.append(
            "On GPUs, the time in communication is that of the gradients' all-reduce run alone. "
            "In a step, the backward pass hides some of it."
        )
    if (share := max(each.data_wait_seconds / each.step_seconds for each in timings)) > 0.1:
        found.append(f"Up to {share:.0%} of a step was spent waiting for data.")
    return found


def draw(studies: dict[str, list[Point]], file: Path) -> None:
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    panels = dict(
        zip(
            ["samples_per_second", "efficiency", "communication_share"],
            figure.subplots(1, 3, sharex=True),
            strict=True,
        )
    )
    for colour, (kind, points) in enumerate(studies.items()):
        measured = [point for point in points if not point.is_projected]
        lines = [(measured, "o-", "measured"), (points[len(measured) - 1 :], "--", "projection")]
        for field, panel in panels.items():
            for line, style, source in lines:
                if len(line) > 1:
                    ranks = [point.ranks for point in line]
                    values = [getattr(point, field) for point in line]
                    panel.plot(ranks, values, style, color=f"C{colour}", label=f"{kind}, {source}")
    longest = max(studies.values(), key=len)
    ranks = [point.ranks for point in longest]
    ideal = [point.samples_per_second / point.efficiency for point in longest]
    rates, *shares = panels.values()
    rates.plot(ranks, ideal, ":", color="grey", label="ideal")
    rates.set(title="samples a second", yscale="log")
    rates.legend()
    for panel, title in zip(shares, ["efficiency", "share of time in communication"], strict=True):
        panel.set(title=title, ylim=(0, max(1.05, panel.get_ylim()[1])))
        panel.yaxis.set_major_formatter(PercentFormatter(1))
    for panel in panels.values():
        panel.set_xscale("log", base=2)
        panel.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        panel.set_xlabel("ranks")
        panel.grid(alpha=0.3)
    figure.savefig(file)
