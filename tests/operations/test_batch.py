import csv

import pandas as pd
import pyarrow as pa
import pytest

from fairsid.errors import InputError
from fairsid.operations import batch
from fairsid.operations.output_files import write_tables
from fairsid.recommend.messages import Request


def test_a_file_of_events_gives_the_lists_of_its_own_histories(recommender, tmp_path):
    log = tmp_path / "events.csv"
    log.write_text("user_id,item_id\n007,P0001\nb,gone\n007,P0002\n")
    write_tables(batch.lists_for(recommender, log, Request(k=3)), tmp_path / "out.parquet", False)
    lists = pd.read_parquet(tmp_path / "out.parquet")
    assert list(lists) == ["user_id", "rank", "item_id", "score", "probability"]
    for user_id, history in {"007": ["P0001", "P0002"], "b": []}.items():
        rows, answer = lists[lists.user_id == user_id], recommender.recommend(history=history, k=3)
        assert rows["rank"].tolist() == [1, 2, 3]
        assert rows.item_id.tolist() == [item.item_id for item in answer.items]
        assert rows.probability.tolist() == pytest.approx(
            [i.probability for i in answer.items], 1e-4
        )


def test_every_user_s_list_obeys_the_filters_as_a_lone_request_does(recommender):
    filters = {"where": {"brand": "Eskel"}, "exclude": ["P0549"], "exclude_seen": False, "k": 4}
    tables = batch.lists_for(recommender, None, Request(titles=True, **filters))
    lists = pa.concat_tables(tables).to_pandas()
    assert len(lists) == 4 * len(recommender.snapshot.user_ids)
    assert lists.title.str.startswith("Eskel").all()
    alone = recommender.recommend("U0007", **filters).items
    assert lists[lists.user_id == "U0007"].item_id.tolist() == [item.item_id for item in alone]


def test_a_cluster_is_not_needed_for_one_shard_and_its_mistakes_are_named(recommender):
    request, cluster = Request(k=3, now=1.9e9), "tcp://127.0.0.1:0"
    here, there = (batch.lists_for(recommender, None, request, its) for its in (None, cluster))
    assert pa.concat_tables(here) == pa.concat_tables(there)
    with pytest.raises(InputError, match="colour"):
        batch.lists_for(recommender, None, Request(where={"colour": "red"}), cluster)
    with pytest.raises(InputError, match="tcp://HOST"):
        batch.lists_for(recommender, None, request, "scheduler")


def test_a_csv_keeps_ids_exact_unless_a_spreadsheet_would_run_them(tmp_path):
    names = ["0042", "-17", "-aB_3", 'a,"b"', "=1+1", "@SUM(A1)", "-2+cmd|' /c'!A0"]
    table = pa.Table.from_pylist([{"user_id": n, "item_id": n} for n in names])
    write_tables([table[:2], table[2:]], tmp_path / "out.csv", False)
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row["item_id"] for row in rows] == names[:4] + [f"'{name}" for name in names[4:]]


def test_python_s_table_holds_each_user_s_own_list(recommender):
    options = {"k": 4, "where": {"brand": "Eskel"}, "titles": True}
    table = recommender.recommend_all(**options).to_pandas()
    assert table.user_id.nunique() == len(recommender.snapshot.user_ids)
    for user, rows in list(table.groupby("user_id"))[:20]:
        items = recommender.recommend(user, **options).items
        assert rows.title.tolist() == [item.title for item in items]
        assert rows.probability.tolist() == pytest.approx([i.probability for i in items], rel=1e-3)
