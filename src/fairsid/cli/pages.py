"""`fairsid audience` and `fairsid rows`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fairsid.cli.options import Folder, Json, Model, Now, Out
from fairsid.cli.output import print_table


def audience(
    item_id: Annotated[str, Argument(metavar="ITEM")],
    n: Annotated[int, Option("-n", min=1, help="How many users.")] = 1000,
    exclude_seen: Annotated[
        bool | None,
        Option(
            "--exclude-seen/--include-seen",
            help="Leave out those who have chosen it. By default, unless users repeat.",
        ),
    ] = None,
    now: Now = None,
    out: Out = None,
    model: Model = "champion",
    folder: Folder = Path(),
    as_json: Json = False,
) -> None:
    """The users most likely to choose an item, a new one too, as CSV."""
    from fairsid.operations.output_files import write_tables
    from fairsid.recommend.recommender import Recommender

    table = Recommender.load(folder, model).audience(item_id, n, exclude_seen=exclude_seen, now=now)
    write_tables([table], out, as_json)


def rows(
    publish: Annotated[
        bool, Option("--publish", help="Send them to the replicas, and into the newest Bento.")
    ] = False,
    folder: Folder = Path(),
    as_json: Json = False,
) -> None:
    """Check the named rows of params.yaml against the catalogue, and list them."""
    from fairsid.recommend.recommender import Recommender

    recommender = Recommender.load(folder, device="cpu")
    recommender.check_rows()
    if publish:
        from fairsid.release.rows import publish_rows
        from fairsid.workspace.workspace import Workspace

        publish_rows(Workspace.for_operations(folder), recommender.rows)
    fields = recommender.rows.fields
    if as_json:
        print(json.dumps(fields))
    elif fields:
        cells = ([name, json.dumps(its, ensure_ascii=False)] for name, its in fields.items())
        print_table(["Row", "Fields"], cells)
    else:
        print("`rows` in params.yaml names none.")
