"""The report's charts, as SVG. They hold numbers and our own labels, never users' text."""

from io import StringIO

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fairsid.audit.results import Audit

BLUE, ORANGE, GREY = "#2563a8", "#e0913a", "#9aa1ab"


def exposure_chart(audit: Audit) -> str:
    figure, axes = _canvas()
    bars = {
        "Users' histories": (audit.history_shares, GREY),
        "Lists, debiasing off": (audit.undebiased.exposure, ORANGE),
        "Lists, as served": (audit.model.exposure, BLUE),
    }
    groups = np.arange(len(audit.history_shares))
    for place, (label, (shares, colour)) in enumerate(bars.items()):
        axes.bar(
            groups + 0.27 * (place - 1), 100 * np.array(shares), 0.27, label=label, color=colour
        )
    axes.set_xticks(groups, ["Most popular", "2nd", "3rd", "4th", "Least popular"])
    axes.set(xlabel="Fifths of the catalogue", ylabel="Share (%)")
    axes.legend(frameon=False)
    return _svg(figure)


def reliability_chart(audit: Audit) -> str:
    figure, axes = _canvas()
    predicted, observed = 100 * np.array(audit.calibration.reliability).T
    axes.axline((0, 0), slope=1, color=GREY, linestyle="--", label="Perfect")
    axes.plot(predicted, observed, "o-", color=BLUE, label="This model")
    axes.set(xlabel="Predicted (%)", ylabel="Observed (%)")
    axes.legend(frameon=False)
    return _svg(figure)


def _canvas() -> tuple[Figure, Axes]:
    figure = Figure(figsize=(7, 3), layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _svg(figure: Figure) -> str:
    text = StringIO()
    # A fixed salt and no date, so that the same audit gives the same file.
    with rc_context({"svg.hashsalt": "fairsid", "svg.fonttype": "none"}):
        figure.savefig(
            text, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Type", "Format"])
        )
    return text.getvalue()[text.getvalue().index("<svg") :]
