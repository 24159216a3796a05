"""The report's charts, as SVG. They hold numbers and our own labels, never users' text."""

from io import StringIO

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fairsid.audit.results import CONSTANT, OURS, Audit, CalibrationQuality, ListAudit, TokenUse
from fairsid.ranking.policy import Policy

BLUE, ORANGE, GREY = "#2563a8", "#e0913a", "#9aa1ab"


def exposure(audit: ListAudit) -> str:
    figure, (axes,) = _canvas()
    bars = {"Users' histories": (audit.history_shares, GREY)}
    if isinstance(audit, Audit):
        bars["Lists, debiasing off"] = audit.undebiased.exposure, ORANGE
    bars["Lists"] = audit.model.exposure, BLUE
    groups = np.arange(len(audit.history_shares))
    for place, (label, (shares, colour)) in enumerate(bars.items()):
        axes.bar(
            groups + 0.27 * (place - len(bars) / 2 + 0.5),
            100 * np.array(shares),
            0.27,
            label=label,
            color=colour,
        )
    axes.set_xticks(groups, ["Most popular", "2nd", "3rd", "4th", "Least popular"])
    axes.set(xlabel="Fifths of the catalogue", ylabel="Share (%)")
    axes.legend(frameon=False)
    return _svg(figure)


def frontier(policy: Policy) -> str:
    figure, (axes,) = _canvas()
    axes.plot(*zip(*((trial.dgu, trial.ndcg) for trial in policy.trials), strict=True), color=GREY)
    for trial in policy.trials:
        chosen = trial.strength == policy.correction.strength
        colour, place = BLUE if chosen else GREY, (trial.dgu, trial.ndcg)
        fill = colour if trial.allowed else "white"
        axes.plot(*place, "o", color=colour, markerfacecolor=fill, markersize=10 if chosen else 6)
        label = f"{trial.strength:g}" + ", chosen" * chosen
        axes.annotate(label, place, (0, 9), textcoords="offset points", ha="center", fontsize=8)
    axes.margins(0.08, 0.2)
    axes.set(xlabel="Popularity bias (DGU)", ylabel="Validation NDCG@10")
    return _svg(figure)


def token_frequency(level: TokenUse) -> str:
    figure, (axes,) = _canvas()
    order = np.argsort(level.targets, kind="stable")[::-1]
    shown, wanted = (
        100 * np.take(n, order) / max(1, sum(n)) for n in (level.recommended, level.targets)
    )
    axes.plot(wanted, color=GREY, label="In the true next items")
    axes.plot(shown, ".", color=BLUE, markersize=4, label="In the lists")
    axes.set(xlabel="First-level tokens, the most wanted first", ylabel="Share (%)", ylim=(0, None))
    axes.legend(frameon=False)
    return _svg(figure)


def reliability(quality: CalibrationQuality) -> str:
    figure, (left, right) = _canvas(2)
    left.axline((0, 0), slope=1, color=GREY, linestyle="--", linewidth=1)
    methods = (pair for pair in quality.methods.items() if pair[0] != CONSTANT)
    for (name, method), colour in zip(methods, (BLUE, ORANGE, GREY), strict=False):
        points = 100 * np.array(method.reliability).T
        left.plot(*points, ".-", color=colour, label=name, zorder=2 + (name == OURS))
    left.set(xlabel="Predicted (%)", ylabel="Observed (%)")
    shades = colormaps["Blues"](np.linspace(0.95, 0.35, len(quality.curves)))
    for curve, shade in zip(quality.curves, shades, strict=True):
        right.plot(*(np.array(curve.points) * (1, 100)).T, color=shade, label=curve.label)
    right.set(xlabel="The model's logit", ylabel="Learnt probability (%)")
    for axes in (left, right):
        axes.legend(frameon=False, fontsize=8)
    return _svg(figure)


def _canvas(panels: int = 1) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(8, 3), layout="constrained")
    row = list(figure.subplots(1, panels, squeeze=False)[0])
    for axes in row:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, row


def _svg(figure: Figure) -> str:
    text = StringIO()
    # A fixed salt and no date, so that the same audit gives the same file.
    with rc_context({"svg.hashsalt": "fairsid", "svg.fonttype": "none"}):
        figure.savefig(
            text, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Type", "Format"])
        )
    return text.getvalue()[text.getvalue().index("<svg") :]
