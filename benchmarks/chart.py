"""Times the chain of ten, and redraws the manual's chart of it."""

import matplotlib.pyplot as plt

from .chains import measure
from .timing import report


def main():
    plt.rcParams["svg.fonttype"] = "none"
    figure, panels = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
    for panel, (outcome, times) in zip(panels, measure(10).items(), strict=True):
        report(title := f"A chain of ten {outcome}s", times)
        names = sorted(times, key=times.get, reverse=True)
        colours = ["#3f51b5" if name.startswith("statusor") else "#b0b0b0" for name in names]
        bars = panel.barh(names, [times[name] * 1e6 for name in names], color=colours)
        panel.bar_label(bars, fmt="%.2f", padding=3)
        panel.set(title=title, xlabel="µs, less is better")
        panel.margins(x=0.15)
        panel.spines[["top", "right"]].set_visible(False)
    figure.savefig("docs/chains.svg", metadata={"Date": None})
