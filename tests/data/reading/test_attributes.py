import pandas as pd
import pytest

from fairsid.data.reading.inputs import read_inputs
from fairsid.data.reading.settings import DataSettings
from fairsid.errors import InputError

EVENTS = pd.DataFrame(
    {"user_id": [f"{n:04d}" for n in range(60)], "item_id": [f"i{n}" for n in range(60)]}
)
EVENTS["timestamp"] = 1_700_000_000
USERS = pd.DataFrame({"Customer ID": EVENTS.user_id, "Country": ["France", "FRANCE ", "Peru"] * 20})
USERS = USERS.assign(
    age=range(18, 78), email=EVENTS.user_id + "@example.invalid", total_orders=[1, 2] * 30
)


def inputs(events=EVENTS, items=None, users=None, **settings):
    return read_inputs(events, items, None, DataSettings(**settings), users)


def test_shared_attributes_are_kept_and_every_other_column_is_named():
    found = inputs(EVENTS.assign(referrer="x"), users=USERS)
    country, age = found.users.attributes
    assert (country.values, age.code(18), age.code("77"), age.code("old")) == (
        ["france", "peru"],
        0,
        7,
        -1,
    )
    assert found.users.codes[:3, 0].tolist() == [0, 0, 1]
    assert found.summary.unused == {"events": ["referrer"], "users": ["email", "total_orders"]}


def test_a_users_file_as_a_spreadsheet_saves_it_reads_as_a_clean_one(tmp_path):
    text = USERS[::-1].iloc[:, ::-1].to_csv(sep=";", index=False)
    (tmp_path / "users.csv").write_text(f"Our customers\n\n{text};;;;\n", "utf-16")
    clean, messy = (inputs(users=its).users for its in (USERS, tmp_path / "users.csv"))
    assert (clean.attributes, clean.user_ids, clean.codes.tolist()) == (
        messy.attributes,
        messy.user_ids,
        messy.codes.tolist(),
    )


@pytest.mark.parametrize(
    ("users", "message"),
    [
        (USERS.assign(**{"Customer ID": range(100, 160)}), "no id .* is a user of the log"),
        (USERS[["Customer ID", "email"]], "no attribute that users share"),
        (USERS[["Country", "age"]], "no user_id column"),
    ],
)
def test_a_users_file_that_cannot_help_says_why(users, message):
    with pytest.raises(InputError, match=message):
        inputs(users=users)


def test_categories_may_be_numeric_codes_but_never_hindsight():
    items = EVENTS[["item_id"]].assign(aisle=[100503, 100210] * 30, brand=["A", "B", "C"] * 20)
    items = items.assign(Price=[1.5, 2] * 30, weight=[0.5, 0.25] * 30, review_count=[1, 2] * 30)
    found = inputs(items=items).summary
    assert (found.categories, found.price) == (["aisle", "brand"], "Price")
    assert found.unused == {"items": ["weight", "review_count"]}
    named = inputs(items=items, attribute_columns=["Weight"]).summary
    assert (named.categories, named.price) == (["weight"], None)


@pytest.mark.parametrize("step", [1, -1])
def test_of_two_types_at_one_moment_the_stronger_stays(step):
    twice = pd.concat(
        [EVENTS.assign(event="View", qty=9), EVENTS.assign(event="PURCHASE", qty=2)][::step]
    )
    events = inputs(twice).events.to_pandas()
    assert (len(events), set(events.type), set(events.quantity)) == (60, {"purchase"}, {2})
