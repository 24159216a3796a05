import json

import pyarrow as pa
import pytest

from fairsid.data.checks import run_checks, write_default_suites
from fairsid.data.reading.inputs import read_inputs
from fairsid.data.reading.settings import DataSettings
from fairsid.errors import InputError


@pytest.fixture(scope="module")
def inputs():
    events = pa.table({"user": list("uuuv"), "item": list("abab")})
    items = pa.table({"id": ["a", "b"], "title": ["Pan", None], "price": [3, -1]})
    return read_inputs(events, items, None, DataSettings())


def suite(column="price", **fields):
    kwargs = {"column": column, "min_value": 0}
    check = {"type": "expect_column_values_to_be_between", "kwargs": kwargs} | fields
    return json.dumps({"expectations": [check]})


def test_the_default_suites_warn_quietly_and_do_not_stop(inputs, tmp_path, capfd):
    write_default_suites(tmp_path)
    results = run_checks(inputs, tmp_path)
    assert {result.table for result in results} == {"events", "items"}
    assert [(result.description, result.detail) for result in results if not result.passed] == [
        ("Most items have a title", "1 of 2 rows are unexpected")
    ]
    assert capfd.readouterr() == ("", "")


LOG = {"user": list("uuuvvv"), "item": list("abcabc")}
IDS, VECTORS = {"id": list("abc")}, {"vector": [[1.0, 0.0], [0.0, 1.0], [1.0, 1.0]]}


@pytest.mark.parametrize(
    ("events", "items", "warnings"),
    [
        (LOG, IDS | VECTORS, []),
        (LOG, IDS | VECTORS | {"title": ["Pan"] * 3}, []),
        (LOG, IDS | {"price": [1, 2, 3]}, []),
        (LOG | {"category": ["Kitchen"] * 6}, None, []),
        (LOG | {"time": [1, 2, 3, 4, 5, 6]}, None, []),
        (
            LOG | {"time": ["1970-01-02"] + ["2025-03-14"] * 5},
            None,
            ["Times lie between 1990 and 2100"],
        ),
        (LOG, IDS | {"title": ["Pan"] * 3}, ["Most texts differ"]),
    ],
)
def test_the_default_suites_warn_only_of_faults(tmp_path, events, items, warnings):
    write_default_suites(tmp_path)
    inputs = read_inputs(pa.table(events), items and pa.table(items), None, DataSettings())
    assert [c.description for c in run_checks(inputs, tmp_path) if not c.passed] == warnings


def test_a_check_of_the_users_own_sees_that_the_titles_are_gone(tmp_path):
    check = {"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "title"}}
    (tmp_path / "items.json").write_text(json.dumps({"expectations": [check]}))
    with pytest.raises(InputError, match="3 of 3 rows"):
        run_checks(read_inputs(pa.table(LOG), pa.table(IDS), None, DataSettings()), tmp_path)


def test_impressions_are_checked_when_there_are_some(tmp_path):
    shown = pa.table({"user": ["u"], "item": ["a"], "ts": [1.7e9], "pos": [1], "click": [1]})
    write_default_suites(tmp_path)
    results = run_checks(read_inputs(None, None, shown, DataSettings()), tmp_path)
    assert [result.passed for result in results if result.table == "impressions"] == [True, False]


def test_a_suite_that_the_user_changed_is_kept(tmp_path):
    (tmp_path / "items.json").write_text(suite())
    write_default_suites(tmp_path)
    assert (tmp_path / "items.json").read_text() == suite()


def test_a_mild_check_of_the_users_own_is_returned(inputs, tmp_path):
    (tmp_path / "items-prices.json").write_text(suite(severity="warning"))
    [result] = run_checks(inputs, tmp_path)
    assert (result.passed, result.detail) == (False, "1 of 2 rows are unexpected, such as -1.0")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("items.json", suite(description="Prices are positive"), '"Prices are positive" failed'),
        ("items.json", suite("cost", severity="warning"), '"cost" in BatchData does not exist'),
        ("items.json", suite(type="expect_miracles"), "not a Great Expectations suite"),
        ("items.json", "{", "not a Great Expectations suite"),
        ("prices.json", suite(), "named after its table"),
    ],
)
def test_a_critical_failure_or_a_broken_suite_stops_the_run(inputs, tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=cause):
        run_checks(inputs, tmp_path)
