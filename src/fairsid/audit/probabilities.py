"""Check the probabilities on the test window, beside methods that know no context."""

import numpy as np
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

from fairsid.audit import metrics
from fairsid.audit.bootstrap import interval, simultaneous_margins
from fairsid.audit.results import (
    CONSTANT,
    OURS,
    CalibrationQuality,
    ContextFit,
    Curve,
    ProbabilityQuality,
)
from fairsid.calibration.calibrator import Calibrator
from fairsid.calibration.contexts import BINS, DEMAND, HISTORY, POSITION, folded
from fairsid.calibration.examples import Evidence, Examples, held_out_logits
from fairsid.data.dataset import Dataset
from fairsid.data.events import Part
from fairsid.ragged import Array
from fairsid.ranking.replay import Replay
from fairsid.ranking.scorer import Scorer

MIN_CONTEXT_ROWS = 200  # A smaller context's calibration error is mostly noise.
CURVES = 6
NAMED_VALUES = 10  # Of an embedded feature.


def check_probabilities(
    scorer: Scorer,
    calibrator: Calibrator,
    dataset: Dataset,
    evidence: Evidence,
    answered: Replay | None = None,
) -> list[CalibrationQuality]:
    """answered: the test requests that have a history, if they are scored already."""
    fit_logits, fit_labels = evidence.logits.numpy(), evidence.labels.numpy()
    contexts = calibrator.contexts
    test, logits = held_out_logits(
        scorer, dataset, Part.TEST, metrics.K, contexts.item_columns, answered
    )
    predicted, groups = calibrator.probabilities(logits, test.contexts), _groups(calibrator, test)
    results = []
    for index, outcome in enumerate(calibrator.outcomes):
        labels, ours = test.labels[outcome], predicted[:, index]
        rivals = plain_calibrators(fit_logits[:, index], fit_labels[:, index], logits[:, index])
        excess = metrics.log_losses(ours, labels) - metrics.log_losses(rivals[CONSTANT], labels)
        results.append(
            CalibrationQuality(
                outcome=outcome,
                rows=len(labels),
                positives=labels.sum(),
                methods={
                    name: _quality(predicted, labels, groups)
                    for name, predicted in ({OURS: ours} | rivals).items()
                },
                loss_over_constant=interval(excess, test.user),
                ratio_interval=interval(labels, test.user, over=ours),
                contexts=_context_fits(ours, labels, test.user, groups),
                embedded=dict(zip(contexts.embedded, contexts.embedded_sizes, strict=True)),
                curves=_curves(calibrator, test, logits, index),
            )
        )
    return results


def plain_calibrators(fit_logits: Array, labels: Array, logits: Array) -> dict[str, Array]:
    """Probabilities for `logits` by methods that know no context."""
    found = {CONSTANT: np.full(len(logits), (labels.sum() + 0.5) / (len(labels) + 1))}
    if 0 < labels.sum() < len(labels):
        platt = LogisticRegression(alpha=1e-4).fit(fit_logits[:, None].astype(float), labels)
        steps = IsotonicRegression(y_min=1e-6, y_max=1 - 1e-6, out_of_bounds="clip")
        found["Platt scaling"] = platt.predict_proba(logits[:, None].astype(float))[:, 1]
        found["isotonic regression"] = steps.fit(fit_logits.astype(float), labels).predict(logits)
    return found


def _groups(calibrator: Calibrator, examples: Examples) -> dict[tuple[str, str], Array]:
    """The rows of each context that has any."""
    contexts = calibrator.contexts
    groups: dict[tuple[str, str], Array] = {}
    codes = contexts.encode(examples.contexts, len(examples.user)).numpy()
    for feature, column in zip(contexts.names, codes.T, strict=True):
        if feature in contexts.embedded:
            masks = _pooled(column, examples.contexts[feature])
        else:
            masks = {value: column == code for code, value in enumerate(contexts.values[feature])}
        groups |= {(feature, value): np.flatnonzero(m) for value, m in masks.items() if m.any()}
    return groups


def _pooled(codes: Array, column: Array) -> dict[str, Array]:
    """Masks of the commonest values, of the other known ones, and of the rest. Both: [rows]."""
    found, first, counts = np.unique(codes, return_index=True, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    named = order[found[order] >= 0][:NAMED_VALUES]
    labels = folded(column[first[named]])[0]
    masks = {label: codes == code for label, code in zip(labels, found[named], strict=True)}
    others = (codes >= 0) & ~np.isin(codes, found[named])
    return masks | {"(Other values)": others, "(Unseen or empty)": codes < 0}


def _quality(
    predicted: Array, labels: Array, groups: dict[tuple[str, str], Array]
) -> ProbabilityQuality:
    large = (rows for rows in groups.values() if len(rows) >= MIN_CONTEXT_ROWS)
    errors = [metrics.calibration_error(predicted[rows], labels[rows]) for rows in large]
    return ProbabilityQuality(
        log_loss=metrics.log_losses(predicted, labels).mean(),
        brier=np.square(predicted - labels).mean(),
        ece=metrics.calibration_error(predicted, labels),
        worst_context_ece=max(errors, default=None),
        observed_over_expected=labels.sum() / predicted.sum(),
        reliability=metrics.reliability(predicted, labels)[:, 1:].tolist(),
    )


def _context_fits(
    predicted: Array, labels: Array, users: Array, groups: dict[tuple[str, str], Array]
) -> list[ContextFit]:
    distinct, user = np.unique(users, return_inverse=True)
    observed, expected = (
        np.stack(
            [np.bincount(user[rows], column[rows], len(distinct)) for rows in groups.values()], 1
        )
        for column in (labels, predicted)
    )
    ratios, margins = observed.sum(0) / expected.sum(0), simultaneous_margins(observed, expected)
    return [
        ContextFit(
            feature=feature,
            value=value,
            rows=len(rows),
            observed_over_expected=ratio,
            margin=margin,
        )
        for ((feature, value), rows), ratio, margin in zip(
            groups.items(), ratios, margins, strict=True
        )
    ]


def _curves(calibrator: Calibrator, examples: Examples, logits: Array, outcome: int) -> list[Curve]:
    """For a user with a typical history: by position if there is one, else by demand."""
    feature = POSITION if POSITION in examples.contexts else DEMAND
    lengths = examples.contexts[HISTORY]
    typical = lengths > 0 if lengths.any() else lengths == 0
    grid = np.quantile(logits[typical], np.linspace(0.01, 0.99, 25), axis=0)
    reached = calibrator.contexts.values[feature]
    curves = []
    for place in np.unique(np.geomspace(1, len(reached), CURVES).round().astype(int) - 1):
        given = {feature: BINS[feature][place], HISTORY: int(np.median(lengths[typical]))}
        columns = {name: np.full(len(grid), value) for name, value in given.items()}
        points = np.stack([grid, calibrator.probabilities(grid, columns)], 2)[:, outcome]
        label = f"{feature} {reached[place]}"
        curves.append(Curve(label=label, points=points.tolist()))
    return curves
