"""The summary of a reading, taken from its tables."""

from fairsid.data.reading.fields.cells import clean
from fairsid.data.reading.fields.times import iso
from fairsid.data.reading.reading import Reading
from fairsid.data.reading.summary import ReadingSummary, SampleEvent, TopItem
from fairsid.data.reading.tables.catalogue import Catalogue, served_name
from fairsid.data.reading.tables.impressions import Impressions
from fairsid.data.segments import Segments


def summarize(
    reading: Reading,
    has_times: bool,
    catalogue: Catalogue,
    shown: Impressions | None,
    users: Segments,
) -> ReadingSummary:
    [(count, first, last)] = reading.rows("SELECT count(*), min(time), max(time) FROM events")
    sample = reading.rows("SELECT user_id, item_id, time FROM events ORDER BY time, rowid LIMIT 5")
    top = reading.rows(
        f"SELECT item_id, {catalogue.sql(catalogue.title)}, n "
        "FROM events_items LEFT JOIN items USING (item_id) ORDER BY n DESC, item_id LIMIT 10"
    )
    return ReadingSummary(
        events=count,
        users=reading.value("SELECT count(*) FROM events_users"),
        items=reading.value("SELECT count(*) FROM events_items"),
        has_times=has_times,
        has_dates=has_times and reading.has_dates,
        first_time=iso(first) if has_times else None,
        last_time=iso(last) if has_times else None,
        sample=[
            SampleEvent(user_id=user, item_id=item, timestamp=iso(time) if has_times else None)
            for user, item, time in sample
        ],
        top_items=[TopItem(item_id=item, title=clean(title), events=n) for item, title, n in top],
        robots=reading.robots,
        event_types=reading.event_types,
        catalogue_items=reading.value("SELECT count(*) FROM items"),
        categories=list(map(served_name, catalogue.categories)),
        price=catalogue.price and served_name(catalogue.price),
        described_users=len(users.user_ids),
        impressions=reading.value("SELECT count(*) FROM impressions") if shown else 0,
        outcomes=shown.outcomes if shown else [],
        contexts=shown.contexts if shown else [],
        layouts=reading.layouts,
        columns={
            kind: {role: ", ".join(_origins(reading, kind, name)) for role, name in found.items()}
            for kind, found in reading.columns.items()
        },
        unused=_unused(reading, catalogue),
        dropped=reading.dropped,
        open_ended=sorted(reading.open_ended),
        notes=reading.notes,
    )


def _origins(reading: Reading, kind: str, name: str) -> list[str]:
    """The user's columns behind one that a layout has made."""
    return reading.tables[kind].origins.get(name, [name]) if kind in reading.tables else [name]


def _unused(reading: Reading, catalogue: Catalogue) -> dict[str, list[str]]:
    used = {kind: set(mapping.values()) for kind, mapping in reading.columns.items()}
    used.setdefault("items", set()).update(catalogue.used)
    # With no catalogue file, the log's own columns describe the items.
    unused = {}
    for kind, table in reading.tables.items():
        names = used.get(kind, set()) | (set() if "items" in reading.tables else used["items"])
        names |= {origin for name in names for origin in _origins(reading, kind, name)}
        unused[kind] = [c for c in table.columns if c and c not in {*names, *table.origins}]
    return {kind: names for kind, names in unused.items() if names}
