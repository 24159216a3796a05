"""`fairsid recommend` and `fairsid similar`."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from fairsid.cli.options import Folder, Json, Model
from fairsid.cli.output import print_table
from fairsid.errors import InputError, printable

if TYPE_CHECKING:
    from fairsid.recommend.messages import Answer
    from fairsid.recommend.recommender import Recommender

SHOWN_HISTORY = 10
FALLBACKS = {
    "unknown_user": "This user has no history, so these are what newcomers choose.",
    "unknown_items": "No given item is known, so these are what newcomers choose.",
    "no_history": "There is no history, so these are what newcomers choose.",
}
Length = Annotated[int, Option("-k", min=1, max=1000, help="Items in a list.")]
Exclude = Annotated[list[str] | None, Option(metavar="ID", help="Leave it out. Repeatable.")]
Allow = Annotated[
    list[str] | None, Option(metavar="ID", help="Choose only from these. Repeatable.")
]
Where = Annotated[
    list[str] | None,
    Option(metavar="CONDITION", help="brand=A, price>=10 or price<=50. Repeat = for one of."),
]


def recommend(
    more_history: Annotated[list[str] | None, Argument(metavar="ID", hidden=True)] = None,
    user: Annotated[str | None, Option(metavar="ID", help="A user of the workspace.")] = None,
    history: Annotated[
        list[str] | None, Option(metavar="ID...", help="Items, oldest first, or events as JSON.")
    ] = None,
    now: Annotated[
        str | None, Option(metavar="TIME", help="Unix seconds or ISO 8601. By default, the clock.")
    ] = None,
    attributes: Annotated[
        list[str] | None,
        Option("--attribute", metavar="NAME=VALUE", help="As in the users file. Repeatable."),
    ] = None,
    events: Annotated[Path | None, Option(help="A list for every user of this event log.")] = None,
    all_users: Annotated[bool, Option("--all-users", help="A list for every stored user.")] = False,
    k: Length = 10,
    exclude: Exclude = None,
    allow: Allow = None,
    where: Where = None,
    exclude_seen: Annotated[
        bool | None,
        Option("--exclude-seen/--include-seen", help="By default, as the model was tuned."),
    ] = None,
    titles: Annotated[bool, Option("--titles", help="Add titles to files and JSON.")] = False,
    out: Annotated[Path | None, Option(help="Write a .csv or .parquet file.")] = None,
    model: Model = "champion",
    folder: Folder = Path(),
    as_json: Json = False,
) -> None:
    """Recommend for one user or history, or for many users."""
    if more_history and (len(history or ()) != 1 or exclude or allow):
        raise InputError(
            f'Unexpected "{more_history[0]}". Write a history as --history ID ID ID. Beside '
            "--exclude or --allow, repeat the option for each id."
        )
    one = user is not None or bool(history or attributes)
    if one + (events is not None) + all_users != 1:
        raise InputError("Give one of --user, --history, --attribute, --events and --all-users.")

    from fairsid.operations import batch
    from fairsid.operations.output_files import write_tables
    from fairsid.recommend.messages import Request, parse
    from fairsid.recommend.recommender import Recommender
    from fairsid.recommend.tables import answer_table

    added = list(map(_entry, [*(history or ()), *(more_history or ())]))
    fields: dict[str, Any] = {
        "user_id": user,
        "history": added,
        "exclude_seen": exclude_seen,
        "titles": titles,
    }
    if any("=" not in pair for pair in attributes or ()):
        raise InputError("Write an attribute as --attribute NAME=VALUE.")
    fields |= {"now": now, "user": dict(pair.split("=", 1) for pair in attributes or ())}
    request = parse(Request, fields | _filters(k, exclude, allow, where))
    # Starting a GPU takes longer than one list does.
    recommender = Recommender.load(folder, model, "cpu" if one else "auto")
    if not one:
        write_tables(batch.lists_for(recommender, events, request), out, as_json)
        return
    [answer] = recommender.recommend_many([request])
    if out:
        write_tables(
            [answer_table(recommender.bundle.calibrator.outcomes, request, answer)], out, as_json
        )
    elif as_json:
        print(answer.model_dump_json())
    else:
        known = [item_id for item_id in request.history_ids if item_id not in answer.unknown_items]
        _show(recommender, (recommender.history(user) if user else []) + known, answer)


def similar(
    item_id: Annotated[str, Argument(metavar="ID")],
    k: Length = 10,
    exclude: Exclude = None,
    allow: Allow = None,
    where: Where = None,
    model: Model = "champion",
    folder: Folder = Path(),
    as_json: Json = False,
) -> None:
    """The items that are most like one item, as for a product page."""
    from fairsid.recommend.recommender import Recommender

    filters = _filters(k, exclude, allow, where)
    answer = Recommender.load(folder, model, "cpu").similar(item_id, titles=True, **filters)
    if as_json:
        print(answer.model_dump_json())
        return
    if answer.fallback:
        print(FALLBACKS[answer.fallback])
    rows = (
        [n, item.item_id, f"{item.score:.3f}", item.title] for n, item in enumerate(answer.items, 1)
    )
    print_table(["Rank", "Item", "Score", "Title"], rows)


def _entry(text: str) -> Any:
    """No id starts as a JSON record does: reading a log refuses those."""
    try:
        return json.loads(text) if re.match(r'\{\s*"', text) else text
    except ValueError as error:
        raise InputError(f"--history {text} is not JSON: {error}") from None


def _filters(
    k: int, exclude: list[str] | None, allow: list[str] | None, conditions: list[str] | None
) -> dict[str, Any]:
    where: dict[str, Any] = {}
    for condition in conditions or ():
        if not (parts := re.fullmatch(r"\s*([^<>=!]+?)\s*(>=|<=|=)\s*(.*)", condition)):
            raise InputError(f'--where "{condition}": write COLUMN=VALUE, with =, >= or <=.')
        column, sign, value = parts.groups()
        so_far = where.setdefault(column, [] if sign == "=" else {})
        if isinstance(so_far, list) != (sign == "="):
            raise InputError(f'--where gives "{column}" both values and a range. Choose one.')
        if sign == "=":
            so_far.append(value)
        else:
            so_far["min" if sign == ">=" else "max"] = value
    return {"k": k, "exclude": exclude, "allow": allow or None, "where": where}


def _show(recommender: "Recommender", history: list[str], answer: "Answer") -> None:
    title = recommender.title
    for remark, names in {
        "Not in the catalogue": answer.unknown_items,
        "Left out, as the log counts no such type": answer.unknown_events,
        "Not in the users file": answer.unknown_attributes,
    }.items():
        if names:
            print(printable(f"{remark}: {', '.join(names)}"))
    if answer.fallback:
        print(FALLBACKS[answer.fallback])
    else:
        shown = history[-SHOWN_HISTORY:]
        print(f"History (the last {len(shown)} of {len(history)}):")
        print_table(["Item", "Title"], ([item_id, title(item_id)] for item_id in shown))
    print(f"\nRecommended by version {answer.model_version}:")
    print_table(
        ["Rank", "Item", "Probability", "Title"],
        (
            [rank, item.item_id, f"{item.probability:.2%}", title(item.item_id)]
            for rank, item in enumerate(answer.items, 1)
        ),
    )
