"""`fairsid recommend` and `fairsid similar`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from fairsid.cli.options import Folder, Json, Model, Now, Out
from fairsid.cli.output import print_table
from fairsid.cli.request_fields import boost_of, conditions, given, id_or_record, pairs
from fairsid.errors import InputError, printable

if TYPE_CHECKING:
    from fairsid.recommend.messages import Request, UserList
    from fairsid.recommend.recommender import Recommender

SHOWN_HISTORY = 10
FALLBACKS = {
    "unknown_user": "This user has no history, so these are what newcomers choose.",
    "unknown_items": "No given item is known, so these are what newcomers choose.",
    "no_history": "There is no history, so these are what newcomers choose.",
}
Length = Annotated[
    int | None, Option("-k", min=1, max=1000, help="Items in a list. By default, 10.")
]
Exclude = Annotated[list[str] | None, Option(metavar="ID", help="Leave it out. Repeatable.")]
Allow = Annotated[
    list[str] | None, Option(metavar="ID", help="Choose only from these. Repeatable.")
]
Where = Annotated[
    list[str] | None,
    Option(metavar="CONDITION", help="brand=A, price>=10 or price<=50. Repeat = for one of."),
]


def recommend(
    more_ids: Annotated[list[str] | None, Argument(metavar="ID", hidden=True)] = None,
    user: Annotated[str | None, Option(metavar="ID", help="A user of the workspace.")] = None,
    history: Annotated[
        list[str] | None, Option(metavar="ID...", help="Items, oldest first, or events as JSON.")
    ] = None,
    basket: Annotated[
        list[str] | None, Option(metavar="ID...", help="A cart. The list is what goes with it.")
    ] = None,
    rerank: Annotated[
        list[str] | None, Option(metavar="ID...", help="Put these in order. All come back.")
    ] = None,
    now: Now = None,
    attributes: Annotated[
        list[str] | None,
        Option("--attribute", metavar="NAME=VALUE", help="As in the users file. Repeatable."),
    ] = None,
    events: Annotated[Path | None, Option(help="A list for every user of this event log.")] = None,
    all_users: Annotated[bool, Option("--all-users", help="A list for every stored user.")] = False,
    cluster: Annotated[
        str | None, Option(metavar="tcp://HOST:PORT", help="Make many users' lists on Dask.")
    ] = None,
    row: Annotated[str | None, Option(metavar="NAME", help="A named row of params.yaml.")] = None,
    k: Length = None,
    offset: Annotated[int | None, Option(help="Skip so many, for the next page.")] = None,
    exclude: Exclude = None,
    allow: Allow = None,
    where: Where = None,
    exclude_seen: Annotated[
        bool | None,
        Option("--exclude-seen/--include-seen", help="By default, as the model was tuned."),
    ] = None,
    only_seen: Annotated[bool, Option("--only-seen", help="Buy it again.")] = False,
    max_seen: Annotated[int | None, Option(help="At most so many of the user's own items.")] = None,
    max_per: Annotated[
        list[str] | None, Option(metavar="COLUMN=N", help="At most N with one value. Repeatable.")
    ] = None,
    variety: Annotated[float | None, Option(help="0 to 1: keep like items apart.")] = None,
    boost: Annotated[
        list[str] | None,
        Option(metavar="FACTOR:CONDITION", help="1.5:brand=A, or a boost as JSON. Repeatable."),
    ] = None,
    value: Annotated[
        str | None, Option(metavar="COLUMN", help="Order by probability times this.")
    ] = None,
    explain: Annotated[bool, Option("--explain", help="Give each item a reason.")] = False,
    titles: Annotated[bool, Option("--titles", help="Add titles to files and JSON.")] = False,
    out: Out = None,
    model: Model = "champion",
    folder: Folder = Path(),
    as_json: Json = False,
) -> None:
    """Recommend for one user, history or cart, or for many users."""
    if more_ids:
        lists = [ids for ids in (history, basket, rerank) if ids]
        if list(map(len, lists)) != [1] or exclude or allow:
            raise InputError(
                f'Unexpected "{more_ids[0]}". Write a history as --history ID ID ID, and so too '
                "--basket and --rerank. Beside another list of ids, repeat the option for each id."
            )
        lists[0] += more_ids
    many = (events is not None) + all_users
    one = user is not None or bool(
        history or attributes or rerank or (not many and (basket or row))
    )
    if one + many != 1:
        raise InputError(
            "Give one of --user, --history, --attribute, --events and --all-users. With no user, "
            "give --basket, --row or --rerank."
        )
    if one and cluster is not None:
        raise InputError("--cluster is for --all-users and --events.")

    from fairsid.operations import batch
    from fairsid.operations.output_files import write_tables
    from fairsid.recommend.fields import parse
    from fairsid.recommend.messages import Request, RerankRequest
    from fairsid.recommend.recommender import Recommender
    from fairsid.recommend.tables import answer_table

    fields = given(
        user_id=user,
        history=[id_or_record(entry, "--history") for entry in history or ()],
        user=pairs(attributes, "--attribute NAME=VALUE"),
        basket=basket,
        items=rerank,
        now=now,
        row=row,
        k=k,
        offset=offset,
        exclude=exclude,
        allow=allow,
        where=conditions(where),
        exclude_seen=exclude_seen,
        only_seen=only_seen or None,
        max_seen=max_seen,
        max_per=pairs(max_per, "--max-per COLUMN=N"),
        variety=variety,
        boost=list(map(boost_of, boost or ())),
        value=value,
        explain=explain or None,
        titles=titles or None,
    )
    request = parse(RerankRequest if rerank else Request, fields)
    # Starting a GPU takes longer than one list does.
    recommender = Recommender.load(folder, model, "cpu" if one else "auto")
    request = recommender.rows.apply(request)
    if not one:
        write_tables(batch.lists_for(recommender, events, request, cluster), out, as_json)
        return
    answer: UserList[Any]
    if isinstance(request, RerankRequest):
        answer = recommender.reranked(request)
    else:
        [answer] = recommender.recommend_many([request])
    if out:
        write_tables([answer_table(request, answer)], out, as_json)
    elif as_json:
        print(answer.model_dump_json())
    else:
        _show(recommender, request, answer)


def similar(
    item_id: Annotated[str, Argument(metavar="ID")],
    k: Length = None,
    exclude: Exclude = None,
    allow: Allow = None,
    where: Where = None,
    model: Model = "champion",
    folder: Folder = Path(),
    as_json: Json = False,
) -> None:
    """The items that are most like one item, as for a product page."""
    from fairsid.recommend.recommender import Recommender

    filters = given(k=k, exclude=exclude, allow=allow, where=conditions(where))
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


def _show(recommender: "Recommender", request: "Request", answer: "UserList[Any]") -> None:
    def title(item_id: str) -> str | None:
        return None if item_id in answer.unknown_items else recommender.title(item_id)

    history = recommender.history(request.user_id) if request.user_id else []
    history += [item_id for item_id in request.history_ids if item_id not in answer.unknown_items]
    for remark, names in {
        "Not in the catalogue": answer.unknown_items,
        "Left out, as the log counts no such type": answer.unknown_events,
        "Not in the users file": answer.unknown_attributes,
    }.items():
        if names:
            print(printable(f"{remark}: {', '.join(names)}"))
    if answer.fallback:
        print(FALLBACKS[answer.fallback])
    elif history:
        shown = history[-SHOWN_HISTORY:]
        print(f"History (the last {len(shown)} of {len(history)}):")
        print_table(["Item", "Title"], ([item_id, title(item_id)] for item_id in shown))
    print(f"\nRecommended by version {answer.model_version}:")
    rows = []
    for rank, item in enumerate(answer.items, request.offset + 1):
        chance = None if item.probability is None else f"{item.probability:.2%}"
        because = item.because and " ".join([item.because.reason, *item.because.item_ids])
        rows.append([rank, item.item_id, chance, title(item.item_id), because])
    print_table(["Rank", "Item", "Probability", "Title", "Because" * request.explain], rows)
