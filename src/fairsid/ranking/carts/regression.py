"""Linear models by Newton's method. They are small, and need no seed and no step size."""

from collections.abc import Callable

import numpy as np

from fairsid.ragged import Array

RIDGE, MAX_STEPS, TOLERANCE = 3.0, 25, 1e-4
# From weights to a loss, and a function that gives its gradient and Hessian.
Objective = Callable[[Array], tuple[float, Callable[[], tuple[Array, Array]]]]


def logistic(features: Array, labels: Array) -> Array:
    """[features + 1] weights of the log-odds, the bias last. features: [rows, features]."""

    def moments(logits: Array) -> tuple[Array, ...]:
        chances = np.exp(logits - (softplus := np.logaddexp(0, logits)))
        return softplus, chances, chances * (1 - chances)

    odds = (labels.sum() + 0.5) / (len(labels) - labels.sum() + 0.5)
    return _linear(features, labels, np.log(odds), moments)


def poisson(features: Array, counts: Array) -> Array:
    """The same for the log of an expected count."""
    return _linear(features, counts, np.log(counts.mean() + 1e-3), lambda logs: (np.exp(logs),) * 3)


def softmax(features: Array, starts: Array, gains: Array) -> Array:
    """[features] weights that rank each list's rows. starts: of the lists. gains: [rows]."""
    scale, lengths = features.std(0) + 1e-6, np.diff(starts, append=len(gains))
    table, totals = (features - features.mean(0)) / scale, np.add.reduceat(gains, starts)
    wanted = gains.astype("f") @ table

    def objective(weights: Array) -> tuple[float, Callable[[], tuple[Array, Array]]]:
        logits = (table @ weights.astype("f")).astype(float)
        peaks = np.maximum.reduceat(logits, starts)
        odds = np.exp(logits - peaks.repeat(lengths))
        sums = np.add.reduceat(odds, starts)

        def slopes() -> tuple[Array, Array]:
            weighted = table * (odds * (totals / sums).repeat(lengths)).astype("f")[:, None]
            expected = np.add.reduceat(weighted, starts).astype(float)
            spread = weighted.T @ table - (expected.T / totals.clip(min=1e-9)) @ expected
            return expected.sum(0) - wanted, spread

        return totals @ (np.log(sums) + peaks) - gains @ logits, slopes

    return _minimum(objective, table.shape[1]) / scale


def _linear(
    features: Array, observed: Array, bias: float, moments: Callable[[Array], tuple[Array, ...]]
) -> Array:
    """moments: of each row's linear term, its log-partition, its mean and its variance."""
    mean, scale = features.mean(0), features.std(0) + 1e-6
    table = np.column_stack([(features - mean) / scale, np.ones(len(observed))])

    def objective(weights: Array) -> tuple[float, Callable[[], tuple[Array, Array]]]:
        partition, expected, variance = moments(terms := (table @ weights + bias).clip(max=50))
        return partition.sum() - terms @ observed, lambda: (
            (expected - observed) @ table,
            (table.T * variance) @ table,
        )

    found = _minimum(objective, table.shape[1])
    weights = found[:-1] / scale
    return np.append(weights, found[-1] + bias - weights @ mean)


def _minimum(objective: Objective, size: int) -> Array:
    weights = np.zeros(size)
    loss, slopes = objective(weights)
    for _ in range(MAX_STEPS):
        gradient, hessian = slopes()
        step = np.linalg.solve(hessian + RIDGE * np.eye(size), gradient + RIDGE * weights)
        for length in 0.5 ** np.arange(12):
            trial = weights - length * step
            new, slopes = objective(trial)
            if (new := new + RIDGE * trial @ trial / 2) < loss:
                break
        else:
            break
        weights, gain, loss = trial, loss - new, new
        if gain < TOLERANCE * loss:
            break
    return weights
