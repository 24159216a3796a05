"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Folder = Annotated[Path, Option("-C", metavar="DIR", help="The workspace.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Model = Annotated[str, Option("--model", metavar="V", help="A number, champion or latest.")]
Overrides = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")
]
EventsFile = Annotated[Path | None, Option("--events", help="The event log.")]
ItemsFile = Annotated[Path | None, Option("--items", help="The item catalogue.")]
UsersFile = Annotated[
    Path | None, Option("--users", help="Users' attributes, such as country or age.")
]
ImpressionsFile = Annotated[
    Path | None, Option("--impressions", help="What was shown, where, and what came of it.")
]
AcceptInput = Annotated[
    bool, Option("--accept-input", help="Even if it differs much from the last accepted input.")
]
Now = Annotated[
    str | None, Option(metavar="TIME", help="Unix seconds or ISO 8601. By default, the clock.")
]
Out = Annotated[Path | None, Option(help="Write a .csv or .parquet file.")]
