"""Read out an A/B test from the exposure log and the events."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairsid.audit.bootstrap import compare_gaps
from fairsid.audit.metrics import gap
from fairsid.data.counts.activity import BANDS, demand_bands
from fairsid.data.events import DAY
from fairsid.errors import InputError
from fairsid.experiment.join import joined
from fairsid.experiment.verdict import METRICS, Interval, Metric, Readout, judge
from fairsid.id_index import rows_in
from fairsid.live.arms import Experiment
from fairsid.ragged import Array

MAX_RESAMPLED_USERS = 50_000
_NAMES = """
SELECT experiment, min(time), max(time) FROM shown WHERE experiment NOTNULL AND arm NOTNULL
GROUP BY 1 ORDER BY 3 DESC"""
_USERS = """
CREATE TABLE users AS
SELECT user_id, min(arm) AS arm, min(time) AS since, count_if(click) AS clicks,
    row_number() OVER (ORDER BY hash(user_id)) - 1 AS number
FROM shown WHERE experiment = ? AND arm NOTNULL GROUP BY 1"""
# Whatever a user buys counts, listed or not, so a list gains nothing by what it merely displaces.
_SINCE = """
CREATE TABLE chosen AS SELECT number, acted.* FROM acted JOIN users USING (user_id)
WHERE time > since AND time <= ?"""
_TOTALS = """
SELECT arm, clicks::DOUBLE AS clicks, coalesce(purchases, 0)::DOUBLE AS purchases,
    coalesce(revenue, 0) AS revenue
FROM users LEFT JOIN (
    SELECT number, count_if(is_purchase) AS purchases, sum(revenue) AS revenue
    FROM chosen GROUP BY 1) USING (number)
ORDER BY number"""
_SLOTS = f"""
SELECT number, item_id, time // {DAY} AS day, count(*) AS n FROM ({{}})
WHERE item_id NOTNULL GROUP BY ALL"""
_LISTED = "FROM shown JOIN users USING (user_id) WHERE experiment = ?"


def read_out(
    files: list[Path], events: pa.Table, name: str | None, metric: Metric, smallest_gain: float
) -> Readout:
    """events: user_id, item_id, time, is_purchase and revenue. name: None for the latest test."""
    with joined(files, events) as db:
        spans = {found: span for found, *span in db.execute(_NAMES).fetchall()}
        experiment = Experiment.named(_chosen(list(spans), name))
        start, end = spans.pop(experiment.name)
        db.execute(_USERS, [experiment.name]).execute(_SINCE, [end + DAY])
        users = db.sql(_TOTALS).to_arrow_table()
        shown = db.sql(_SLOTS.format(_LISTED), params=[experiment.name]).to_arrow_table()
        chosen = db.sql(_SLOTS.format("FROM chosen")).to_arrow_table()
    members = [pc.equal(users["arm"], arm.name).to_numpy() for arm in experiment.arms]
    totals = [{name: users[name].to_numpy()[rows] for name in METRICS} for rows in members]
    readout = judge(experiment, totals, metric, smallest_gain)
    slots = _by_band(events, len(users), shown, chosen)
    for arm, rows in zip(readout.arms, members, strict=True):
        arm.demand_gap = _demand_gap(slots[rows])
    readout.start, readout.end = (
        f"{datetime.fromtimestamp(time / 1000, UTC):%F %H:%M}" for time in (start, end)
    )
    readout.other_experiments = list(spans)
    return readout


def _chosen(names: list[str], wanted: str | None) -> str:
    if not names:
        raise InputError(
            "The exposure log holds no A/B test. Start one with `fairsid serve --arms 1=50,2=50`, "
            "and send a user_id or a session_id with each request."
        )
    for name in names:
        if wanted in (None, name, name.rpartition(" ")[0]):
            return name
    raise InputError(f'The exposure log has no test "{wanted}". It has: {"; ".join(names[:20])}.')


def _by_band(events: pa.Table, users: int, *tables: pa.Table) -> Array:
    """[users, tables, bands] slots, by the bands of demand at the start of each one's day."""
    events = events.select(["item_id", "time"]).sort_by("time")
    item_ids, times = pc.unique(events["item_id"]), events["time"].to_numpy()
    log, slots = rows_in(events["item_id"], item_ids), np.zeros((users, len(tables), BANDS))
    for side, table in enumerate(tables):
        items = rows_in(table["item_id"], item_ids)
        number, days, count = (table[name].to_numpy() for name in ("number", "day", "n"))
        for day in np.unique(days):
            past, rows = log[: times.searchsorted(day * DAY)], days == day
            # The last item stands for all that have no event.
            demand = np.bincount(past[len(past) - len(past) // 10 :], minlength=len(item_ids) + 1)
            bands = demand_bands(demand, demand)[items[rows]]
            np.add.at(slots[:, side], (number[rows], bands), count[rows])
    return slots


def _demand_gap(slots: Array) -> Interval | None:
    """slots: [users, shown and chosen, bands]. Each user who chose anything weighs the same."""
    slots = slots[slots.sum(2).min(1) > 0][:MAX_RESAMPLED_USERS]
    if len(slots) < 2:
        return None
    shares = slots / slots.sum(2, keepdims=True)
    surplus = shares[:, 0] - shares[:, 1]
    value = gap(surplus.mean(0))
    low, high = np.clip(compare_gaps(surplus, 0 * surplus, np.arange(len(surplus))), 0, 1)
    return Interval(value=value, low=low, high=high)
