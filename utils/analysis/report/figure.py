"""The differences of a report's pairs, with their intervals."""

import matplotlib
from matplotlib.figure import Figure

from ..diff import wording
from ..diff.compute import Comparison
from ..drawing import COLOURS, STYLE, as_bytes, folded
from ..text import one_line


def differences_svg(comparisons: list[Comparison]) -> str:
    with matplotlib.rc_context(STYLE | {"font.size": 10}):
        figure = Figure(figsize=(10, 0.9 + 0.45 * len(comparisons)), layout="constrained")
        axes = figure.subplots()
        axes.axvline(0, color="#888888", linewidth=0.8)
        labels = []
        for row, each in enumerate(comparisons):
            if each.ci95:
                axes.plot(each.ci95, [row, row], color=COLOURS[0], marker="|")
            axes.plot(each.delta or 0.0, row, "o", color=COLOURS[0])
            sides = folded(f"{each.label_a} - {each.label_b}", 80)
            labels.append(f"{sides}\n{one_line(each.metric)}, {wording.protocols(each)}")
        axes.set_yticks(range(len(labels)), labels, fontsize=9)
        axes.set_ylim(len(labels) - 0.5, -0.5)
        axes.set_xlabel("A - B on the shared questions, with 95% interval")
        svg = as_bytes(figure, "svg").decode()
    return svg[svg.index("<svg") :]
