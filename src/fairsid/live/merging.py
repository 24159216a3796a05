"""Make posted events a log, or add them to an export's so that each counts once."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairsid.data.posted import (
    PURCHASE,
    counts,
    has_only_dates,
    held_in,
    is_purchase,
    of_type,
    turns_down,
)
from fairsid.data.reading.fields.times import iso
from fairsid.data.reading.inputs import Inputs
from fairsid.data.reading.settings import DataSettings
from fairsid.data.reading.summary import ReadingSummary
from fairsid.id_index import IdIndex, rows_in

ROBOT_EVENTS = 10_000


def as_export(posted: pa.Table) -> pa.Table:
    """For a shop that has no other log."""
    columns = {
        "user_id": posted["user_id"],
        "item_id": posted["item_id"],
        "timestamp": posted["time"].cast(pa.timestamp("ms", "UTC")),
        "event": named(posted["event"]),
        "quantity": posted["quantity"],
    }
    return pa.table({name: its for name, its in columns.items() if its.null_count < len(its)})


def named(events: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(pc.equal(events, ""), None, events)


def with_posted(inputs: Inputs, posted: pa.Table, settings: DataSettings) -> Inputs:
    """An event of an item that no input names yet waits in the store until one does."""
    posted = _admitted(inputs, posted, settings)
    counted = of_type(posted["event"], partial(counts, wanted=settings.event_types))
    export, added = _alike(inputs, posted.filter(counted))
    if inputs.summary.has_times:
        added = added.filter(~held_in(added, export, has_only_dates(export["time"].to_numpy())))
    else:  # Its times are ranks, so any event of that user and item may be the same.
        timeless = (_with(its, "time", np.zeros(len(its), np.int64)) for its in (added, export))
        added = added.filter(~held_in(next(timeless), next(timeless), by_day=True))
        ranks = np.unique(added["time"].to_numpy(), return_inverse=True)[1]
        added = _with(added, "time", export["time"][-1].as_py() + 1 + ranks)
    events = pa.concat_tables([export, _once(added).select(export.column_names)]).sort_by("time")
    summary = summary_of(events, inputs.summary)
    summary.notes.append(
        f"Posted events that the export lacks, and that count: {len(events) - len(export):,}."
    )
    undone = posted.filter(~counted & of_type(posted["event"], partial(turns_down, with_seen=True)))
    barred = of_type(undone["event"], partial(turns_down, with_seen=False))
    undone = undone.select(["user_id", "item_id"]).append_column("barred", [barred])
    return replace(
        inputs, events=events, summary=summary, rejections=all_rejections(inputs.rejections, undone)
    )


def all_rejections(*tables: pa.Table) -> pa.Table:
    pairs = pa.concat_tables(tables).group_by(["user_id", "item_id"])
    pairs = pairs.aggregate([("barred", "any")]).rename_columns(tables[0].column_names)
    return pairs.sort_by([("user_id", "ascending"), ("item_id", "ascending")])


def summary_of(events: pa.Table, earlier: ReadingSummary) -> ReadingSummary:
    """With the figures of these events, which are sorted by time."""
    summary = earlier.model_copy(deep=True)
    summary.events = len(events)
    summary.users, summary.items = (len(pc.unique(events[n])) for n in ("user_id", "item_id"))
    if summary.has_times:
        summary.first_time, summary.last_time = (iso(events["time"][n].as_py()) for n in (0, -1))
    return summary


def _admitted(inputs: Inputs, posted: pa.Table, settings: DataSettings) -> pa.Table:
    ids, given = inputs.items["item_id"].combine_chunks(), pc.unique(posted["item_id"])
    rows = np.array(IdIndex(ids).rows(given.to_pylist()), int)[rows_in(posted["item_id"], given)]
    posted = _with(posted.filter(rows >= 0), "item_id", ids.take(rows[rows >= 0]))
    user = rows_in(posted["user_id"], pc.unique(posted["user_id"]))
    kept = np.bincount(user)[user] <= (settings.max_user_events or ROBOT_EVENTS)
    for name, unwanted in (("user_id", settings.guest_ids), ("item_id", settings.ignore_items)):
        kept &= rows_in(posted[name], pa.array(unwanted, pa.string())) < 0
    # The export has a visitor's events under the user that they became.
    became_a_user = rows_in(posted["user_id"], inputs.joined_ids) >= 0
    kept &= ~became_a_user | (posted["time"].to_numpy() > inputs.events["time"][-1].as_py())
    return posted.filter(kept).sort_by("time")


def _alike(inputs: Inputs, posted: pa.Table) -> tuple[pa.Table, pa.Table]:
    """Both with types, or both without. Posting alone never changes an export's objective."""
    export, types = inputs.events, named(posted["event"])
    if "type" in export.column_names:
        other = pc.invert(pc.is_in(types, pc.unique(export["type"])))
        return export, posted.append_column("type", pc.if_else(other, None, types))
    has_orders = {"quantity", "order_id"} & set(inputs.summary.columns.get("events", {}))
    buys = of_type(types, lambda name: not name or is_purchase(name))
    if not has_orders or buys.all():
        return export, posted
    # Or a glance would be learnt as an order.
    export = export.append_column("type", pa.repeat(PURCHASE, len(export)))
    return export, posted.append_column("type", [np.where(buys, PURCHASE, "view")])


def _once(events: pa.Table) -> pa.Table:
    """As in a file, a view and a purchase at one moment are a purchase."""
    rank = of_type(events["event"], is_purchase) * len(events) + np.arange(len(events))
    groups = events.append_column("rank", [rank]).group_by(["user_id", "item_id", "time"])
    best = groups.aggregate([("rank", "max")])["rank_max"].to_numpy()
    return events.take(np.sort(best % max(1, len(events))))


def _with(table: pa.Table, name: str, values: object) -> pa.Table:
    return table.set_column(table.column_names.index(name), name, [values])
