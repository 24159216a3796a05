"""Read out a workspace's A/B test, and write its page."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairsid.data.posted import counts, has_only_dates, held_in, is_purchase, of_type
from fairsid.errors import InputError
from fairsid.experiment.join import log_files
from fairsid.experiment.page import render_page
from fairsid.experiment.readout import read_out
from fairsid.experiment.verdict import Metric, Readout
from fairsid.files import replace_text
from fairsid.id_index import IdIndex, rows_in
from fairsid.live.merging import named
from fairsid.store.amendments import Amendments
from fairsid.store.bundle import BundleFacts
from fairsid.store.snapshot import Snapshot
from fairsid.store.store import from_a_copy
from fairsid.workspace.live.service import exposure_files, posted_events
from fairsid.workspace.workspace import Workspace


def report_experiment(
    workspace: Workspace,
    name: str | None,
    metric: Metric,
    smallest_gain: float,
    further_logs: list[Path],
    out: Path | None,
) -> tuple[Readout, Path]:
    for folder in further_logs:
        if not log_files([folder]):
            raise InputError(f"{folder} holds no exposure log.")
    if not (files := sorted({*exposure_files(workspace), *log_files(further_logs)})):
        raise InputError(
            "Nothing that was served has been logged. Start a test with "
            "`fairsid serve --arms 1=50,2=50`, or name a log with --exposure-log."
        )
    readout = read_out(files, _events(workspace), name, metric, smallest_gain)
    page = out or workspace.root / "reports" / "experiment.html"
    page.parent.mkdir(parents=True, exist_ok=True)
    replace_text(page, render_page(readout))
    return readout, page


def _events(workspace: Workspace) -> pa.Table:
    """The posted ones, and those of the snapshot that were not posted."""
    store = workspace.store
    snapshot = from_a_copy(store.snapshot(), Snapshot.load)
    snapshot = Amendments.load(store.amendments()).extend(snapshot)
    ids, posted = snapshot.item_ids, posted_events(workspace)
    posted = posted.filter(of_type(posted["event"], counts))
    given = pc.unique(posted["item_id"])
    rows = np.array(IdIndex(ids).rows(given.to_pylist()), int)[rows_in(posted["item_id"], given)]
    item_ids = pc.coalesce(ids.take(pa.array(rows, mask=rows < 0)), posted["item_id"])
    columns = {"item_id": item_ids, "type": named(posted["event"])}
    events = pa.table({name: posted[name] for name in posted.column_names} | columns)
    if snapshot.has_times:
        logged = _logged(snapshot)
        if has_only_dates(logged["time"].to_numpy()):
            events = events.filter(~held_in(events, logged, by_day=True))
        else:  # What was posted says more: its type, its price and its exact time.
            logged = logged.filter(~held_in(*(its.drop(["type"]) for its in (logged, events))))
        events = pa.concat_tables([events, logged], promote_options="default")

    name = BundleFacts.load(store.bundle(store.resolve("latest"))).data.price or "price"
    prices = {column.casefold(): snapshot.items[column] for column in snapshot.items.column_names}
    price, listed = events["price"], prices.get(name.casefold())
    if listed is not None and listed.type == pa.float64():
        price = pc.coalesce(price, listed.take(pc.index_in(events["item_id"], ids)))
    buys = of_type(events["type"], is_purchase)
    # A log with quantities and no types is one of orders.
    buys |= pc.and_(events["type"].is_null(), events["quantity"].is_valid()).to_numpy()
    revenue = buys * price.fill_null(0).to_numpy() * events["quantity"].fill_null(1).to_numpy()
    return pa.table(
        {name: events[name] for name in ("user_id", "item_id", "time")}
        | {"is_purchase": buys, "revenue": np.nan_to_num(revenue).clip(0)}
    )


def _logged(snapshot: Snapshot) -> pa.Table:
    histories = snapshot.histories.compact()
    types, quantities = histories.types, histories.quantities
    names = pa.array(snapshot.event_types, pa.string())
    return pa.table(
        {
            "user_id": snapshot.user_ids.take(histories.pairs()[0]),
            "item_id": snapshot.item_ids.take(histories.values),
            "time": histories.times,
            "type": names.take(pa.array(types, mask=types < 0)),
            "quantity": pa.array(quantities, mask=np.isnan(quantities)),
        }
    )
