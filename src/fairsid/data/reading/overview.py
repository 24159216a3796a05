"""The last part of a reading's summary, which is taken from its tables."""

from fairsid.data.reading.fields.cells import clean
from fairsid.data.reading.fields.times import iso
from fairsid.data.reading.reading import Reading
from fairsid.data.reading.summary import SampleEvent, TopItem


def complete_summary(reading: Reading, title: str) -> None:
    """title: SQL for it in the table `items`."""
    summary, timed = reading.summary, reading.summary.has_times
    summary.events, summary.users, summary.items, summary.catalogue_items = (
        reading.value(f"SELECT count(*) FROM {table}")
        for table in ("events", "events_users", "events_items", "items")
    )
    if "impressions" in reading.tables:
        summary.impressions = reading.value("SELECT count(*) FROM impressions")
    summary.has_dates &= timed
    if timed:
        [span] = reading.rows("SELECT min(time), max(time) FROM events")
        summary.first_time, summary.last_time = map(iso, span)
    sample = reading.rows("SELECT user_id, item_id, time FROM events ORDER BY time, rowid LIMIT 5")
    summary.sample = [
        SampleEvent(user_id=user, item_id=item, timestamp=iso(time) if timed else None)
        for user, item, time in sample
    ]
    top = reading.rows(
        f"SELECT item_id, {title}, n FROM events_items LEFT JOIN items USING (item_id) "
        "ORDER BY n DESC, item_id LIMIT 10"
    )
    summary.top_items = [TopItem(item_id=item, title=clean(t), events=n) for item, t, n in top]
    for kind, table in reading.tables.items():
        roles = reading.columns[kind]
        summary.columns[kind] = {role: ", ".join(table.behind(c)) for role, c in roles.items()}
        used = {origin for c in (*roles.values(), *table.used) for origin in table.behind(c)}
        if unused := [c for c in table.columns if c and c not in {*used, *table.origins}]:
            summary.unused[kind] = unused
