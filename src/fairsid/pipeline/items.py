"""Add, hide and show items, with no training. A running service follows within seconds."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from fairsid.audit.results import Audit
from fairsid.data.reading.columns import fold
from fairsid.data.reading.inputs import read_items
from fairsid.data.reading.reading import quoted
from fairsid.data.reading.stock import read_stock
from fairsid.errors import InputError
from fairsid.pipeline.snapshots import publish, with_added
from fairsid.pipeline.workspace import Workspace
from fairsid.registry.lock import writing
from fairsid.serving.amendments import NO_IDS, Amendments, stack
from fairsid.serving.snapshot import Snapshot, read_table, served_columns
from fairsid.tokenizer.vectors import FROM_LOG, GIVEN

logger = logging.getLogger(__name__)


class _Edit:
    def __init__(self, workspace: Workspace) -> None:
        self.amendments = Amendments.load(workspace.store.current("amendment"))
        listed = read_table(workspace.store.snapshot() / "items.parquet")["item_id"]
        self.known = pc.unique(
            pa.chunked_array(listed.chunks + self.amendments.added["item_id"].chunks, pa.string())
        )

    def change(self, **lists: pa.Array) -> None:
        self.amendments = replace(
            self.amendments, **{k: v.unique().sort() for k, v in lists.items()}
        )


@contextmanager
def _editing(workspace: Workspace) -> Iterator[_Edit]:
    with writing(workspace.store):
        yield (edit := _Edit(workspace))
        workspace.store.set_current("amendment", edit.amendments.save)
    publish(workspace)


def add_items(workspace: Workspace, path: Path) -> dict[str, int]:
    """An item that is known already takes the file's columns, and keeps its ID and the others."""
    items = read_items(path, _id_column(workspace), workspace.settings.data)
    snapshot = Snapshot.load(workspace.store.snapshot())
    _check_fit(path, items, snapshot)
    with _editing(workspace) as edit:
        items = _completed(items, edit.amendments.extend(snapshot).items)
        earlier = edit.amendments.added
        kept = earlier.filter(pc.invert(pc.is_in(earlier["item_id"], items["item_id"])))
        added = stack(kept, items).sort_by("item_id") if len(kept) else items
        edit.amendments = with_added(workspace, edit.amendments, added, snapshot)
        new = len(_without(items["item_id"].combine_chunks(), edit.known))
    return {"added": new, "updated": len(items) - new}


def hide_items(workspace: Workspace, item_ids: list[str]) -> dict[str, int]:
    """An id that the catalogue lacks is hidden too, in case it comes."""
    with _editing(workspace) as edit:
        ids = _checked(item_ids, edit.known)
        edit.change(hidden=pa.concat_arrays([edit.amendments.hidden, ids]))
    return _counts(edit)


def keep_in_stock(workspace: Workspace, path: Path) -> dict[str, int]:
    """Hide every item that the file does not list, in place of what the last such file hid."""
    column = _id_column(workspace)
    stock = read_stock(path, column and re.escape(fold(column)), workspace.settings.data)
    with _editing(workspace) as edit:
        missing = _without(edit.known, stock)
        if len(missing) == len(edit.known):
            raise InputError(
                f"{path.name} has none of the catalogue's items in stock, such as "
                f"{quoted(edit.known[:3].to_pylist())}. Nothing was hidden."
            )
        edit.change(out_of_stock=missing)
    return _counts(edit)


def show_items(workspace: Workspace, item_ids: list[str] | None) -> dict[str, int]:
    """None: all of them."""
    with _editing(workspace) as edit:
        hidden, out_of_stock = edit.amendments.hidden, edit.amendments.out_of_stock
        if item_ids is None:
            edit.change(hidden=NO_IDS, out_of_stock=NO_IDS)
        else:
            ids = _checked(item_ids, pa.concat_arrays([edit.known, hidden]))
            edit.change(hidden=_without(hidden, ids), out_of_stock=_without(out_of_stock, ids))
    return _counts(edit)


def _completed(items: pa.Table, catalogue: pa.Table) -> pa.Table:
    known = catalogue.take(pc.index_in(items["item_id"], catalogue["item_id"]))
    given = {name.casefold() for name in items.column_names}
    for name in (name for name in known.column_names if name.casefold() not in given):
        items = items.append_column(name, known[name])
    titles = pc.coalesce(items["title"], known["title"])
    return items.set_column(items.column_names.index("title"), "title", titles)


def _check_fit(path: Path, items: pa.Table, snapshot: Snapshot) -> None:
    space, size = snapshot.vectors.space, snapshot.vectors.values.shape[1]
    vectors = items["vector"] if "vector" in items.column_names else None
    if space.startswith(GIVEN) and (vectors is None or vectors.type.list_size != size):
        raise InputError(
            f"{path.name} needs a vector of {size} numbers an item, as the catalogue has."
        )
    served = served_columns(items)
    fitted = stack(snapshot.items[:0], served)
    for name in served.column_names:
        its = next(c for c in fitted.column_names if c.casefold() == name.casefold())
        if fitted[its].null_count > served[name].null_count:
            raise InputError(f'{path.name}: "{name}" holds text, but in the catalogue it does not.')
    if space.startswith(FROM_LOG):
        logger.warning("This model reads no text, so it cannot place an item before it has events.")


def _id_column(workspace: Workspace) -> str | None:
    store = workspace.store
    columns = Audit.load(store.bundle(store.resolve("latest"))).data.reading.columns
    return columns.get("items", {}).get("item_id")


def _checked(item_ids: list[str], known: pa.Array) -> pa.Array:
    ids = pa.array(item_ids, pa.string())
    if unknown := _without(ids, known).to_pylist():
        if len(unknown) == len(ids):
            raise InputError(f"The catalogue has no item {quoted(unknown)}.")
        logger.warning("The catalogue has no item %s.", quoted(unknown))
    return ids


def _without(ids: pa.Array, others: pa.Array | pa.ChunkedArray) -> pa.Array:
    return ids.filter(pc.invert(pc.is_in(ids, others)))


def _counts(edit: _Edit) -> dict[str, int]:
    available = len(_without(edit.known, edit.amendments.unavailable))
    return {"hidden": len(edit.known) - available, "available": available}
