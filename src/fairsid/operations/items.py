"""Add, hide and show items, with no training. A running service follows within seconds."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import torch

from fairsid.audit.results import Audit
from fairsid.data.names import fold
from fairsid.data.reading.fields.columns import spelled
from fairsid.data.reading.inputs import read_items
from fairsid.data.reading.reading import quoted
from fairsid.data.reading.settings import DataSettings
from fairsid.data.reading.tables.arrow import item_texts
from fairsid.data.reading.tables.stock import read_stock
from fairsid.errors import InputError
from fairsid.id_index import IdIndex, rows_in, without
from fairsid.release.package import repackage
from fairsid.release.snapshots import publish, with_added
from fairsid.store.amendments import LISTS, NO_IDS, column_key, patched, stack
from fairsid.store.lock import writing
from fairsid.store.manifest import verify
from fairsid.store.snapshot import Snapshot, read_table, served_columns
from fairsid.tokenizer.vectors import FROM_LOG, GIVEN
from fairsid.workspace.amending import current_amendments, set_amendments
from fairsid.workspace.workspace import Workspace

logger = logging.getLogger(__name__)


class _Edit:
    def __init__(self, workspace: Workspace) -> None:
        self.amendments = current_amendments(workspace.store)
        verify(snapshot := workspace.store.snapshot())
        listed = read_table(snapshot / "items.parquet")["item_id"]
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
        set_amendments(workspace.store, edit.amendments)
    try:
        publish(workspace)
    finally:
        repackage(workspace)


def add_items(workspace: Workspace, path: Path) -> dict[str, int]:
    """An item that is known already takes the file's filled cells, and keeps all else."""
    snapshot = Snapshot.load(workspace.store.snapshot())
    others = [name for name in snapshot.items.column_names if fold(name) != "title"]
    items = read_items(path, _id_column(workspace), others, workspace.settings.data)
    ids = items["item_id"].combine_chunks()
    with _editing(workspace) as edit:
        new, earlier = without(ids, edit.known), edit.amendments.added
        _check_fit(path, items, new, snapshot)
        items = _with_texts(items, edit.amendments.extend(snapshot).items, workspace.settings.data)
        added = patched(earlier, items).sort_by("item_id")
        edit.amendments = with_added(workspace, edit.amendments, added, snapshot)
    return {"added": len(new), "updated": len(items) - len(new)}


def reset_items(workspace: Workspace, item_ids: list[str] | None) -> dict[str, int]:
    """Undo `add_items`. None: for all of them."""
    with _editing(workspace) as edit:
        added, vectors = edit.amendments.added, edit.amendments.vectors
        known = added["item_id"].combine_chunks()
        ids = known if item_ids is None else _checked(item_ids, known, "`items add` was given")
        kept = rows_in(known, ids) < 0
        vectors = replace(vectors, values=vectors.values[torch.from_numpy(kept)])
        edit.amendments = replace(edit.amendments, added=added.filter(kept), vectors=vectors)
    return {"reset": int((~kept).sum())}


def hide_items(workspace: Workspace, item_ids: list[str]) -> dict[str, int]:
    """An id that the catalogue lacks is hidden too, in case it comes."""
    with _editing(workspace) as edit:
        ids = _checked(item_ids, edit.known)
        edit.change(hidden=pa.concat_arrays([edit.amendments.hidden, ids]))
    return _counts(edit)


def keep_in_stock(workspace: Workspace, path: Path, accept_input: bool = False) -> dict[str, int]:
    """Hide every item that the file does not list, in place of what the last such file hid."""
    column = _id_column(workspace)
    stock, open_ended = read_stock(path, column and spelled(column), workspace.settings.data)
    with _editing(workspace) as edit:
        missing, before = without(edit.known, stock), _counts(edit)["available"]
        if len(missing) == len(edit.known):
            raise InputError(
                f"{path.name} has none of the catalogue's items in stock, such as "
                f"{quoted(edit.known[:3].to_pylist())}. Nothing was hidden."
            )
        edit.change(out_of_stock=missing)
        left = _counts(edit)["available"]
        is_cut = open_ended and len(without(stock[-1:], edit.known))  # It ends in half an id.
        limit = 0 if is_cut else workspace.settings.intake.max_shrinkage
        if left < (1 - limit) * before and not accept_input:
            raise InputError(
                f"{path.name} would leave {left:,} of the {before:,} items that can be "
                "recommended now. Nothing was hidden.\n"
                "Check that the file is whole. If it is right, run again with --accept-input."
            )
    return _counts(edit)


def show_items(workspace: Workspace, item_ids: list[str] | None) -> dict[str, int]:
    """None: all but those that have left the catalogue file."""
    with _editing(workspace) as edit:
        if item_ids is None:
            edit.change(hidden=NO_IDS, out_of_stock=NO_IDS)
        else:
            ids = _checked(item_ids, pa.concat_arrays([edit.known, edit.amendments.hidden]))
            edit.change(**{name: without(getattr(edit.amendments, name), ids) for name in LISTS})
    return _counts(edit)


def _with_texts(items: pa.Table, catalogue: pa.Table, settings: DataSettings) -> pa.Table:
    """Only an item whose words change gets a text, which is made from all of its columns."""
    known = catalogue.filter(pc.is_in(catalogue["item_id"], items["item_id"]))
    changed = patched(known, served_columns(items))
    earlier, texts = (item_texts(table, settings).to_pylist() for table in (known, changed))
    new = [None if text == old else text for text, old in zip_longest(texts, earlier)]
    column = pa.array(new, pa.string()).take(pc.index_in(items["item_id"], changed["item_id"]))
    return items.set_column(items.column_names.index("text"), "text", column)


def _check_fit(path: Path, items: pa.Table, new: pa.Array, snapshot: Snapshot) -> None:

    space, size = snapshot.vectors.space, snapshot.vectors.values.shape[1]

    fits = (
        items["vector"].type.list_size == size if "vector" in items.column_names else not len(new)
    )

    if space.startswith(GIVEN) and not fits:
        raise InputError(
            f"{path.name} needs a vector of {size} numbers an item, as the catalogue has."
        )

    served = served_columns(items)

    fitted = stack(snapshot.items[:0], served)

    for name in served.column_names:
        fitted_name = next(c for c in fitted.column_names if column_key(c) == column_key(name))

        if fitted[fitted_name].null_count > served[name].null_count:
            raise InputError(f'{path.name}: "{name}" holds text, but in the catalogue it does not.')

    if space.startswith(FROM_LOG) and len(new):
        logger.warning("This model reads no text, so it cannot place an item before it has events.")


def _id_column(workspace: Workspace) -> str | None:
    store = workspace.store
    columns = Audit.load(store.bundle(store.resolve("latest"))).data.reading.columns
    return columns.get("items", {}).get("item_id")


def _checked(item_ids: list[str], known: pa.Array, holder: str = "The catalogue has") -> pa.Array:
    rows = zip(item_ids, IdIndex(known).rows(item_ids), strict=True)
    ids = pa.array(
        [given.strip() if row < 0 else known[row].as_py() for given, row in rows], pa.string()
    )
    if unknown := without(ids, known).to_pylist():
        if len(unknown) == len(ids):
            raise InputError(f"{holder} no item {quoted(unknown)}.")
        logger.warning("%s no item %s.", holder, quoted(unknown))
    return ids


def _counts(edit: _Edit) -> dict[str, int]:
    available = len(without(edit.known, edit.amendments.unavailable))
    return {"hidden": len(edit.known) - available, "available": available}
