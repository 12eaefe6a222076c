"""The results as Markdown tables and as a chart."""

from itertools import groupby
from statistics import geometric_mean

from benchmarks.speed.timing import show


def _table(header, lines):
    rows = [header, ["---"] * len(header), *lines]
    return "\n".join("| " + " | ".join(cells) + " |" for cells in rows)


def _by_group(rows):
    return [(group, list(members)) for group, members in groupby(rows, lambda row: row.group)]


def summary(rows, peak):
    lines = []
    for group, members in _by_group(row for row in rows if row.ratio):
        ratios, shares = [row.ratio for row in members], [row.flops / row.ours / peak for row in members]
        of_peak = f"{min(shares):.0%} to {max(shares):.0%}" if all(shares) else ""
        lines.append(
            [group, str(len(members)), f"{geometric_mean(ratios):.2f}x", f"{min(ratios):.2f}x", of_peak]
        )
    return _table(["Work", "Cases", "Geometric mean", "Worst case", "Share of peak"], lines)


def details(rows, peak):
    def line(row):
        others = [
            f"{name} {show(cost, row.unit)}" for name, cost in sorted(row.costs.items(), key=lambda c: c[1])
        ]
        peers = [text for text in others if not text.startswith(next(iter(row.costs)) + " ")]
        share = f"{row.flops / row.ours / peak:.0%}" if row.flops else ""
        return [row.group, row.case, show(row.ours, row.unit), ", ".join(peers), f"{row.ratio:.2f}x", share]

    header = ["Work", "Case", "Recurra", "Peers, best first", "Ratio", "Share of peak"]
    alone = [[row.group, row.case, show(row.ours, row.unit)] for row in rows if not row.ratio]
    tables = [(header, [line(row) for row in rows if row.ratio]), (header[:3], alone)]
    return "\n\n".join(_table(*table) for table in tables if table[1])


def chart(rows, groups, path):
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(
        1, len(groups), figsize=(4.6 * len(groups), 4.6), sharey=True, layout="constrained"
    )
    for panel, (title, names) in zip(panels, groups.items(), strict=True):
        shown = [row for row in rows if row.group in names]
        bars = panel.barh([row.case for row in shown], [row.ratio for row in shown], color="#2a6fbb")
        panel.bar_label(bars, [f" {row.ratio:.1f}x {row.fastest_peer}" for row in shown], fontsize=8)
        panel.axvline(1, color="#444444", linewidth=0.8, linestyle="--")
        panel.set(title=title, xlabel="times as fast as the fastest peer")
        panel.set_xlim(0, 1.45 * max(row.ratio for row in shown))
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.savefig(path, dpi=110)
