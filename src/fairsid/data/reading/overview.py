"""The summary of a reading, taken from its tables."""

from fairsid.data.reading.catalogue import Catalogue
from fairsid.data.reading.cells import clean
from fairsid.data.reading.impressions import Impressions
from fairsid.data.reading.reading import Reading
from fairsid.data.reading.summary import ReadingSummary, SampleEvent, TopItem
from fairsid.data.reading.times import iso


def summarize(
    reading: Reading, has_times: bool, catalogue: Catalogue, shown: Impressions | None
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
        impressions=reading.value("SELECT count(*) FROM impressions") if shown else 0,
        outcomes=shown.outcomes if shown else [],
        contexts=shown.contexts if shown else [],
        columns=reading.columns,
        dropped=reading.dropped,
        notes=reading.notes,
    )
