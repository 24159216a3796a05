"""`fairsid inspect`: show how the files are read, before any time goes into training."""

from typing import TYPE_CHECKING

from fairsid.cli.options import EventsFile, ImpressionsFile, ItemsFile, Json, Overrides

if TYPE_CHECKING:
    from fairsid.data.reading.summary import ReadingSummary


def inspect(
    events: EventsFile = None,
    items: ItemsFile = None,
    impressions: ImpressionsFile = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Show how your files are read: columns, counts, dropped rows and assumptions."""
    import json

    from pydantic import create_model

    from fairsid.data.reading.inputs import summarize_inputs
    from fairsid.data.reading.settings import DataSettings
    from fairsid.errors import InputError
    from fairsid.overrides import apply_overrides, parse_overrides
    from fairsid.settings import Settings

    changes = parse_overrides(overrides)
    for name in ("events", "items", "impressions"):
        if f"data.{name}" in changes:
            raise InputError(f"Name the file with --{name}, not with data.{name}.")
    only_data = create_model("OnlyData", data=(DataSettings, DataSettings()), __base__=Settings)
    settings = dict(apply_overrides(only_data, {}, changes))["data"]
    summary = summarize_inputs(events, items, impressions, settings)
    if as_json:
        print(json.dumps(summary.model_dump(), indent=2))
    else:
        _show(summary)


def _show(summary: "ReadingSummary") -> None:
    from rich.console import Console
    from rich.padding import Padding
    from rich.table import Table

    console = Console(markup=False, emoji=False, highlight=False)

    def printable(value: object) -> str:
        text = "".join(c if c.isprintable() else " " for c in str("" if value is None else value))
        return text.encode(console.encoding, "backslashreplace").decode(console.encoding)

    def section(title: str, rows: list[tuple[object, ...]]) -> None:
        if not rows:
            return
        table = Table.grid(padding=(0, 2))
        for _ in rows[0]:
            table.add_column(overflow="fold")
        for row in rows:
            table.add_row(*map(printable, row))
        console.print(f"\n{title}", style="bold")
        console.print(Padding(table, (0, 0, 0, 2), expand=False))

    console.print(f"{summary.events:,} events, {summary.users:,} users, {summary.items:,} items")
    if summary.has_times:
        console.print(f"From {summary.first_time} to {summary.last_time}")
    if summary.catalogue_items:
        console.print(f"{summary.catalogue_items:,} items in the catalogue")
    if summary.impressions:
        console.print(f"{summary.impressions:,} impressions")
    section(
        "Columns",
        [
            (kind, role, f'"{column}"')
            for kind, mapping in summary.columns.items()
            for role, column in mapping.items()
        ],
    )
    section("First events", [(e.user_id, e.item_id, e.timestamp) for e in summary.sample])
    section(
        "Top items (leave out postage or fees with data.ignore_items)",
        [(f"{item.events:,}", item.item_id, item.title) for item in summary.top_items],
    )
    section("Dropped rows", [(f"{n:,}", reason) for reason, n in summary.dropped.items()])
    section("Notes", [(note,) for note in summary.notes])
