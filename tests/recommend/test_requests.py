"""Requests as programs really send them, and what a bad one may cost."""

import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from pydantic import ValidationError

from fairsid import InputError, Recommender
from fairsid.data.reading.inputs import read_inputs
from fairsid.data.reading.settings import DataSettings
from fairsid.serving.messages import Request, Requests

USER, NOW = "U0007", "2026-01-01"


def ids(answer):
    return [item.item_id for item in answer.items]


@pytest.fixture(scope="module")
def numbered(recommender):
    """Users are 0, 1, 2..., as a data frame of integers gives them."""
    users = pa.array([str(int(its[1:])) for its in recommender.snapshot.user_ids.to_pylist()])
    return Recommender(recommender.bundle, replace(recommender.snapshot, user_ids=users))


@pytest.mark.parametrize("given", [7, np.int64(7), 7.0, "7.0", " 7\r"])
def test_an_id_is_found_as_a_data_frame_or_an_export_has_it(recommender, numbered, given):
    expected = ids(recommender.recommend(USER, now=NOW))
    assert ids(numbered.recommend(given, now=NOW)) == expected
    assert ids(*numbered.recommend_many([{"user_id": given, "now": NOW}])) == expected
    assert numbered.history(given) == recommender.history(USER)


def test_a_mistake_in_python_is_an_input_error_that_cannot_steer_a_terminal(recommender, tmp_path):
    recommender.save(tmp_path)
    for call, message in [
        (lambda: recommender.history(None), "id"),
        (lambda: recommender.recommend(True), "user_id"),
        (lambda: recommender.recommend_many(["U0007"]), "dictionary"),
        (lambda: Recommender.load(tmp_path, device="gpu"), "auto, cpu or cuda"),
        (lambda: recommender.title("\x1b[2J"), r"\\x1b\[2J"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


@pytest.mark.parametrize("exclude_seen", [False, True])
def test_a_disliked_item_never_comes_back_and_a_returned_one_is_seen(
    recommender, tmp_path, exclude_seen
):
    options = {"now": NOW, "exclude_seen": exclude_seen}
    best = ids(recommender.recommend(USER, k=12, **options))
    expected = best[1 + exclude_seen :][:10]
    table = pa.table({"user_id": [USER] * 2, "item_id": best[:2], "barred": [True, False]})
    Recommender(recommender.bundle, replace(recommender.snapshot, rejections=table)).save(tmp_path)
    stored = Recommender.load(tmp_path)
    assert ids(stored.recommend(USER, **options)) == expected
    lists = stored.recommend_all(**options).to_pandas()
    assert lists[lists.user_id == USER].item_id.tolist() == expected
    assert ids(stored.recommend("U0008", **options)) == ids(
        recommender.recommend("U0008", **options)
    )

    events = zip(best, ["dislike", "return", "impression"], strict=False)
    history = [{"item_id": item, "event": kind} for item, kind in events]
    assert ids(recommender.recommend(USER, history=history, **options)) == expected
    assert not len(stored.snapshot.without_users(lambda its: np.array(its) == USER).rejections)


@pytest.mark.parametrize("column", ["Straße", "Gerät", "ＯＳ", "Page Type"])  # noqa: RUF001
def test_a_context_is_asked_for_under_the_name_that_it_trained_under(column):
    cells = {
        "user_id": "u",
        "item_id": "a",
        "position": 1,
        "click": 1,
        "request_id": "r",
        column: "x",
    }
    shown = pa.Table.from_pylist([cells])
    trained = read_inputs(
        None, None, shown, DataSettings(context_columns=[column])
    ).summary.contexts
    assert list(Request(context={column: "x"}).context) == trained


MANY, LONG = dict.fromkeys(map(str, range(50_000))), {"x" * 10**6: None}


@pytest.mark.parametrize(
    "body",
    [
        *({name: its} for name in ("where", "context", "user") for its in (MANY, LONG)),
        MANY,
        {"where": {"price": MANY}},
        {"history": [MANY]},
        {"history": [None] * 50_000},
    ],
    ids=lambda body: "body",
)
def test_the_error_for_a_large_request_is_small(body):
    with pytest.raises(ValidationError) as error:
        Requests.model_validate_json(json.dumps({"requests": [body]}))
    assert len(json.dumps(error.value.errors(include_context=False, include_input=False))) < 5000


def test_no_cache_holds_a_large_filter_or_a_long_id(recommender):
    def ask(number):
        values = [f"{number}-{n}" * 100 for n in range(500)]
        recommender.recommend(where={"brand": values}, exclude=values)

    ask(0)
    tracemalloc.start()
    for number in range(1, 9):
        ask(number)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 500_000
