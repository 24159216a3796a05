"""`fairsid recommend`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fairsid.cli.options import Folder, Json, Model
from fairsid.cli.output import print_table
from fairsid.errors import InputError

if TYPE_CHECKING:
    from fairsid.serving.messages import Answer
    from fairsid.serving.recommender import Recommender

SHOWN_HISTORY = 10
FALLBACKS = {
    "unknown_user": "This user has no history, so these are recent best sellers.",
    "no_history": "The history has no known item, so these are recent best sellers.",
}


def recommend(
    more_history: Annotated[list[str] | None, Argument(metavar="ID", hidden=True)] = None,
    user: Annotated[str | None, Option(metavar="ID", help="A user of the workspace.")] = None,
    history: Annotated[
        list[str] | None, Option(metavar="ID...", help="Items, oldest first.")
    ] = None,
    events: Annotated[Path | None, Option(help="A list for every user of this event log.")] = None,
    all_users: Annotated[bool, Option("--all-users", help="A list for every stored user.")] = False,
    k: Annotated[int, Option("-k", min=1, max=1000, help="Items in a list.")] = 10,
    out: Annotated[Path | None, Option(help="Write a .csv or .parquet file.")] = None,
    model: Model = "champion",
    folder: Folder = Path(),
    as_json: Json = False,
) -> None:
    """Recommend for one user or history, or for many users."""
    if more_history and len(history or ()) != 1:
        raise InputError(f'Unexpected "{more_history[0]}". Write a history as --history ID ID ID.')
    one = user is not None or bool(history)
    if one + (events is not None) + all_users != 1:
        raise InputError("Give one of --user, --history, --events and --all-users.")

    from fairsid.pipeline import batch
    from fairsid.pipeline.output_files import write_tables
    from fairsid.serving.recommender import Recommender

    recommender = Recommender.load(folder, model)
    if not one:
        write_tables(batch.lists_for(recommender, events, k), out, as_json)
        return
    added = [*(history or ()), *(more_history or ())]
    answer = recommender.recommend(user, history=added, k=k)
    if out:
        write_tables([batch.answer_rows(user, answer)], out, as_json)
    elif as_json:
        print(answer.model_dump_json())
    else:
        known = [item_id for item_id in added if item_id not in answer.unknown_items]
        _show(recommender, (recommender.history(user) if user else []) + known, answer)


def _show(recommender: "Recommender", history: list[str], answer: "Answer") -> None:

    title = recommender.title
    if answer.unknown_items:
        print(f"Not in the catalogue: {', '.join(answer.unknown_items)}")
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
