"""`fairsid items` and `fairsid users`, which change what is served with no training."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from fairsid.cli.options import AcceptInput, Folder, Json
from fairsid.cli.output import print_result
from fairsid.errors import InputError

if TYPE_CHECKING:
    from fairsid.workspace.workspace import Workspace

items = Typer(help="New and unavailable items.", no_args_is_help=True)
users = Typer(help="Erase users.", no_args_is_help=True)
Ids = Annotated[list[str] | None, Argument(metavar="ID...")]
AVAILABILITY = "{hidden:,} items are hidden, and {available:,} can be recommended."


def _open(folder: Path) -> "Workspace":
    from fairsid.progress import show_log
    from fairsid.workspace.workspace import Workspace

    show_log()
    return Workspace.for_operations(folder)


def _ids_or_all(item_ids: list[str] | None, everything: bool) -> list[str] | None:
    if bool(item_ids) == everything:
        raise InputError("Give either ids or --all.")
    return item_ids or None


@items.command()
def add(
    file: Annotated[Path, Argument(metavar="FILE", help="Rows like the catalogue's.")],
    folder: Folder = Path(),
    as_json: Json = False,
) -> None:
    """Make new items recommendable at once, or change some columns of known ones."""
    from fairsid.operations.items import add_items

    counts = add_items(_open(folder), file)
    print_result(
        counts,
        "Added: {added:,}. Updated: {updated:,}. `fairsid items reset` undoes it.".format(**counts),
        as_json,
    )


@items.command()
def reset(
    item_ids: Ids = None,
    everything: Annotated[bool, Option("--all", help="Every added or changed item.")] = False,
    folder: Folder = Path(),
    as_json: Json = False,
) -> None:
    """Undo `items add`, so that the input files alone describe these items."""
    chosen = _ids_or_all(item_ids, everything)
    from fairsid.operations.items import reset_items

    counts = reset_items(_open(folder), chosen)
    print_result(counts, "Reset: {reset:,}.".format(**counts), as_json)


@items.command()
def hide(
    item_ids: Ids = None,
    in_stock: Annotated[
        Path | None, Option(metavar="FILE", help="Hide every item that this list lacks.")
    ] = None,
    accept_input: AcceptInput = False,
    folder: Folder = Path(),
    as_json: Json = False,
) -> None:
    """Take items out of every list, until they are shown again."""
    if bool(item_ids) == (in_stock is not None):
        raise InputError("Give either ids or --in-stock FILE.")
    from fairsid.operations.items import hide_items, keep_in_stock

    workspace = _open(folder)
    counts = (
        keep_in_stock(workspace, in_stock, accept_input)
        if in_stock
        else hide_items(workspace, item_ids or [])
    )
    print_result(counts, AVAILABILITY.format(**counts), as_json)


@items.command()
def show(
    item_ids: Ids = None,
    everything: Annotated[bool, Option("--all", help="Every hidden item.")] = False,
    folder: Folder = Path(),
    as_json: Json = False,
) -> None:
    """Let hidden items be recommended again."""
    chosen = _ids_or_all(item_ids, everything)
    from fairsid.operations.items import show_items

    counts = show_items(_open(folder), chosen)
    print_result(counts, AVAILABILITY.format(**counts), as_json)


@users.command()
def forget(
    user_ids: Annotated[list[str], Argument(metavar="ID...")],
    folder: Folder = Path(),
    as_json: Json = False,
) -> None:
    """Erase users from what is served and from the workspace's copies, for good."""
    from fairsid.operations.forget import forget

    done = forget(_open(folder), user_ids)
    lines = [f"Forgot {done.forgotten:,} user(s). Purged: {', '.join(done.purged)}."]
    if done.not_in_snapshot:
        lines.append(f"The snapshot had no history of: {', '.join(done.not_in_snapshot)}.")
    lines += ["Out of reach:", *(f"  {place}" for place in done.out_of_reach)]
    print_result(done.model_dump(), "\n".join(lines), as_json)
