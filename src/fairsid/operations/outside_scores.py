"""Calibrate any model's scores: fit the Isotonic Layer on the labelled rows, apply it to all."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import stats

from fairsid.audit.metrics import calibration_error, log_losses
from fairsid.audit.probabilities import plain_calibrators
from fairsid.audit.results import CONSTANT, OURS
from fairsid.calibration.calibrator import Calibrator
from fairsid.calibration.contexts import POSITION
from fairsid.calibration.fitting import shortage
from fairsid.data.names import fold
from fairsid.data.reading.fields import roles
from fairsid.data.reading.fields.columns import matching
from fairsid.data.reading.reading import start_reading
from fairsid.data.reading.settings import DataSettings
from fairsid.data.reading.tables.plain import PlainTable
from fairsid.errors import InputError
from fairsid.ragged import Array

SPREAD = 1.5  # The deviation that scores are scaled to: that of typical logits.
CHECKED_SHARE = 0.2

logger = logging.getLogger(__name__)


def calibrate_file(
    path: Path, score: str | None, label: str | None, contexts: list[str]
) -> tuple[pa.Table, dict[str, Any]]:
    """The file's rows with `calibrated_probability`, and how the fit does on rows held out."""
    with start_reading(DataSettings()) as reading:
        table = PlainTable(reading, "scores", path)
        score = table.need(score) if score else table.need("score", *roles.SCORE.spellings)
        label = table.need(label) if label else table.need("label", *roles.LABEL.spellings)
        usual = matching(table.columns, f"{roles.CONTEXTS}|position|segment")
        contexts = [table.need(name) for name in contexts] or usual
        if len({score, label, *contexts}) < 2 + len(contexts):
            raise InputError("The score, the label and each context must be different columns.")
        scores, labels = table.numbers(score), table.labels(label)
        columns = dict(_context(table, name) for name in contexts)
        rows = {name: table.text(name) for name in table.columns}
    rows |= {score: scores, label: pa.array(labels, mask=labels < 0)}
    logits, labelled = _as_logits(scores), np.flatnonzero(labels >= 0)
    if problem := shortage(labels[labelled]):
        raise InputError(f'{path.name}, "{label}": {problem}.')

    def fitted_on(chosen: Array) -> Array:
        given = {name: column[chosen] for name, column in columns.items()}
        calibrator = Calibrator.fit(logits[chosen, None], given, {label: labels[chosen]}, 1)
        return calibrator.probabilities(logits[:, None], columns)[:, 0]

    shuffled = np.random.default_rng(0).permutation(labelled)
    checked, fit = np.split(shuffled, [int(CHECKED_SHARE * len(shuffled))])
    methods = {OURS: fitted_on(fit)[checked]} | plain_calibrators(
        logits[fit], labels[fit], logits[checked]
    )
    quality = {
        name: {
            "log_loss": log_losses(predicted, labels[checked]).mean(),
            "ece": calibration_error(predicted, labels[checked]),
        }
        for name, predicted in methods.items()
    }
    if quality[OURS]["log_loss"] >= quality[CONSTANT]["log_loss"]:
        logger.warning('"%s" predicts no better than a constant. Is higher likelier?', score)
    summary = {"score": score, "label": label, "contexts": contexts, "rows": len(labels)}
    return (
        pa.table(rows | {"calibrated_probability": fitted_on(labelled)}),
        summary | {"labelled": len(labelled), "held_out": len(checked), "methods": quality},
    )


def _as_logits(scores: Array) -> Array:
    """Only the order counts, so neither skew nor a wild value squeezes rows into one bucket."""
    return SPREAD * stats.norm.ppf((stats.rankdata(scores) - 0.5) / len(scores))


def _context(table: PlainTable, column: str) -> tuple[str, Array]:
    if fold(column) != POSITION:
        return f"column {column}", table.text(column).fill_null("").to_numpy()
    places = table.numbers(column)
    table.refuse(column, (places < 0) | (places % 1 > 0), "is not a position, counted from 0 or 1")
    return POSITION, places + (places.min() == 0)
