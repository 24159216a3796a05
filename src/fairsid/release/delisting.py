"""Items that have left the catalogue file, or are sold out by it. One it never had is on sale."""

import pyarrow as pa
import pyarrow.parquet as pq

from fairsid.files import replacing
from fairsid.id_index import without
from fairsid.store.amendments import NO_IDS
from fairsid.store.snapshot import read_table
from fairsid.store.store import Store
from fairsid.workspace.intake import accepted
from fairsid.workspace.workspace import Workspace

FILE = "listed.parquet"


def delisted(
    workspace: Workspace, so_far: pa.Array, served: pa.Table, listed: pa.Array
) -> pa.Array:
    """served: the last snapshot's items. listed: the ids that the file has now."""
    if not len(listed):  # There is no such file.
        return NO_IDS
    record, before = workspace.store.folder / FILE, NO_IDS
    if record.exists():
        before = read_table(record)["item_id"].combine_chunks()
    elif (last := accepted(workspace)) and last.rows["items"]:
        # With no record yet, titles show what the file had.
        before = served.filter(served["title"].is_valid())["item_id"].combine_chunks()
    gone = without(pa.concat_arrays([so_far, before]), listed)
    return pa.concat_arrays([gone, workspace.dataset.sold_out]).unique().sort()


def record_listed(store: Store, listed: pa.Array) -> None:
    with replacing(store.folder / FILE) as partial:
        pq.write_table(pa.table({"item_id": listed}), partial)
