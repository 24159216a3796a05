"""Files that need a word from the user: a query, the names of the columns, or answers."""

import pytest

LOG = "who,basket\nann,a b\nbo,c\n"
SPLIT = "SELECT who AS user_id, unnest(string_split(basket, ' ')) AS item_id FROM export"


def test_queries_make_the_log_and_the_catalogue(read, rows):
    titles = "SELECT lower(nr) AS id, text AS title FROM export"
    inputs = read(LOG, "nr,text\nA,Pan\n", query=SPLIT, catalogue_query=titles)
    assert rows(inputs.events, "user_id", "item_id") == [("ann", "a"), ("ann", "b"), ("bo", "c")]
    assert inputs.items["title"].to_pylist() == ["Pan", None, None]


@pytest.mark.parametrize("query", ["FROM read_csv('{}')", f"COPY ({SPLIT}) TO '{{}}'"])
def test_a_query_reads_and_writes_no_other_file(refusal, tmp_path, query):
    (other := tmp_path / "other.csv").write_text("user,item\nsecret,a\n")
    assert "table export" in refusal(LOG, query=query.format(other))
    assert other.read_text() == "user,item\nsecret,a\n"


def test_a_file_with_no_header_says_so_and_then_loses_no_row(read, refusal, exports):
    assert "has no header" in refusal(exports / "no-header.csv")
    names = ["user_id", "timestamp", "item_id", "category"]
    summary = read(exports / "no-header.csv", columns=names).summary
    assert (summary.users, summary.items, summary.events) == (3, 3, 5)


def test_python_s_literals_are_not_taken_for_json(refusal, exports):
    assert "is not JSON" in refusal(exports / "sku-events.csv", exports / "python-literals.json")


def test_all_questions_are_asked_at_once(refusal):
    message = refusal("Kunde,sku,product_id,date\nu,a,b,03/04/2025\n", "Nr,Name\na,Pan\n")
    for setting in ("user_column", "item_column", "time_format", "catalogue_id_column"):
        assert f"Set data.{setting}" in message
