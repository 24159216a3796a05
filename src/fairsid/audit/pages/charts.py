"""The report's charts, as SVG. They hold numbers and our own labels, never users' text."""

from io import StringIO

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fairsid.audit.results import CONSTANT, OURS, Audit, CalibrationQuality, ListAudit, TokenUse
from fairsid.ranking.policy import Frontier

BLUE, ORANGE, GREY = "#2563a8", "#e0913a", "#9aa1ab"


def exposure(audit: ListAudit) -> str:
    figure, (axes,) = _canvas()
    by_demand = bool(audit.demand_shares)  # Earlier audits know only the papers' fifths.
    fair = audit.demand_shares or audit.history_shares
    bars = {"Chosen" if by_demand else "Users' histories": (fair, GREY)}
    if isinstance(audit, Audit):
        bars["Lists, debiasing off"] = audit.undebiased.bands or audit.undebiased.exposure, ORANGE
    bars["Lists"], groups = (audit.model.bands or audit.model.exposure, BLUE), np.arange(len(fair))
    for place, (label, (shares, colour)) in enumerate(bars.items()):
        axes.bar(
            groups + 0.27 * (place - len(bars) / 2 + 0.5),
            100 * np.array(shares),
            0.27,
            label=label,
            color=colour,
        )
    axes.set_xticks(groups, ["Top", "2nd", "3rd", "4th", "5th", "None"][: len(groups)])
    axes.set(xlabel="Bands of demand" if by_demand else "Fifths by popularity", ylabel="Share (%)")
    axes.legend(frameon=False)
    return _svg(figure)


def frontier(tried: Frontier) -> str:
    figure, (axes,) = _canvas()
    lines = {"Re-ranking by popularity": (tried.reranking, ORANGE), "Ours": (tried.trials, BLUE)}
    for label, (trials, colour) in lines.items():
        points = [(trial.gap, trial.ndcg) for trial in trials]
        axes.plot(*zip(*points, strict=True), color=colour, label=label)
        for trial, point in zip(trials, points, strict=True):
            axes.plot(*point, "o", color=colour, markerfacecolor=colour if trial.allowed else "w")
    chosen = tried.chosen.gap, tried.chosen.ndcg
    axes.annotate("chosen", chosen, (0, 9), textcoords="offset points", ha="center")
    axes.margins(0.08, 0.2)
    axes.set(xlabel=tried.measure[0].upper() + tried.measure[1:], ylabel="Validation NDCG@10")
    axes.legend(frameon=False)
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
    figure = Figure(figsize=(5.5 + 1.5 * panels, 3), layout="constrained")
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
