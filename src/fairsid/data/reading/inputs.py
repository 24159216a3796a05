"""The one way in: files or data frames to clean tables."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import duckdb
import pyarrow as pa

from fairsid.data.reading.settings import DataSettings
from fairsid.data.reading.summary import ReadingSummary

if TYPE_CHECKING:
    import pandas

Source: TypeAlias = "Path | pandas.DataFrame | pa.Table"


@dataclass(frozen=True)
class Inputs:
    events: pa.Table
    items: pa.Table
    impressions: pa.Table | None
    summary: ReadingSummary


def read_inputs(
    events: "Source | None",
    items: "Source | None",
    impressions: "Source | None",
    settings: DataSettings,
) -> Inputs:
    db = duckdb.connect()
    for name, source in (("e", events), ("c", items), ("i", impressions)):
        if isinstance(source, Path):
            db.execute(f"CREATE TABLE {name} AS FROM read_csv(?, all_varchar=true)", [str(source)])
        elif source is not None:
            db.register("frame", source)
            db.execute(f"CREATE TABLE {name} AS SELECT COLUMNS(*)::VARCHAR FROM frame")
    if events is None:
        db.execute("CREATE TABLE e AS FROM i WHERE click = '1'")
    if items is None:
        db.execute("CREATE TABLE c (item_id VARCHAR, title VARCHAR)")
    time = "coalesce(try_cast(timestamp AS BIGINT) * 1000, epoch_ms(timestamp::TIMESTAMPTZ)) AS time"
    log = db.sql(f"SELECT user_id, item_id, {time} FROM e ORDER BY time, rowid").to_arrow_table()
    shown, ids = None, "SELECT item_id FROM e"
    if impressions is not None:
        ids += " UNION SELECT item_id FROM i"
        shown = db.sql(
            f"SELECT request_id, user_id, item_id, position::INT AS position, {time}, "
            "click::TINYINT AS click FROM i ORDER BY time, rowid"
        ).to_arrow_table()
    catalogue = db.sql(
        "SELECT item_id, title, concat_ws('. ', *COLUMNS(* EXCLUDE item_id)) AS text "
        f"FROM (SELECT DISTINCT item_id FROM ({ids})) FULL JOIN c USING (item_id) ORDER BY 1"
    ).to_arrow_table()
    summary = ReadingSummary(
        events=len(log),
        users=len(log["user_id"].unique()),
        items=len(log["item_id"].unique()),
        has_times=True,
        first_time=None,
        last_time=None,
        outcomes=[] if shown is None else ["click"],
    )
    return Inputs(log, catalogue, shown, summary)
