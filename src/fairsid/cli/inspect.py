"""`fairsid inspect`: show how the files are read, before any time goes into training."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from fairsid.cli.options import EventsFile, ImpressionsFile, ItemsFile, Json, Overrides, UsersFile
from fairsid.cli.output import print_table
from fairsid.errors import InputError

if TYPE_CHECKING:
    from fairsid.data.reading.summary import ReadingSummary


def inspect(
    events: EventsFile = None,
    items: ItemsFile = None,
    impressions: ImpressionsFile = None,
    users: UsersFile = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Show how your files are read: columns, counts, dropped rows and assumptions."""
    from pydantic import create_model

    from fairsid.data.reading.inputs import summarize_inputs
    from fairsid.data.reading.settings import DataSettings
    from fairsid.overrides import apply_overrides, parse_overrides
    from fairsid.settings import Settings

    changes = parse_overrides(overrides)
    for name in ("events", "items", "impressions", "users"):
        if f"data.{name}" in changes:
            raise InputError(f"Name the file with --{name}, not with data.{name}.")
    only_data = create_model("OnlyData", data=(DataSettings, DataSettings()), __base__=Settings)
    settings = dict(apply_overrides(only_data, {}, changes))["data"]
    summary = summarize_inputs(events, items, impressions, settings, users)
    if as_json:
        print(json.dumps(summary.model_dump(), indent=2))
    else:
        _show(summary)


def _section(title: str, rows: Sequence[tuple[str | None, ...]]) -> None:
    if rows:
        print(f"\n{title}")
        print_table(None, rows)


def _show(summary: "ReadingSummary") -> None:
    print(f"{summary.events:,} events, {summary.users:,} users, {summary.items:,} items")
    if summary.has_times:
        print(f"From {summary.first_time} to {summary.last_time}")
    if summary.catalogue_items:
        print(f"{summary.catalogue_items:,} items in the catalogue")
    if summary.impressions:
        print(f"{summary.impressions:,} impressions")
    if summary.described_users:
        print(f"{summary.described_users:,} users with attributes")
    for kind, layout in summary.layouts.items():
        print(f"Layout of the {kind}: {layout}")
    attributes = [("items", "category", f'"{name}"') for name in summary.categories]
    if summary.price:
        attributes.append(("items", "price", f'"{summary.price}"'))
    _section(
        "Columns",
        [
            (kind, role, f'"{column}"')
            for kind, mapping in summary.columns.items()
            for role, column in mapping.items()
        ]
        + attributes,
    )
    _section(
        "Columns that no model learns from (filters can still use the catalogue's)",
        [(kind, f'"{name}"') for kind, names in summary.unused.items() for name in names],
    )
    _section("First events", [(e.user_id, e.item_id, e.timestamp) for e in summary.sample])
    _section(
        "Top items (data.ignore_items leaves one out)",
        [(f"{item.events:,}", item.item_id, item.title) for item in summary.top_items],
    )
    _section("Dropped rows", [(f"{n:,}", reason) for reason, n in summary.dropped.items()])
    _section("Busiest robots", [(name,) for name in summary.robots])
    _section("Notes", [(note,) for note in summary.notes])
