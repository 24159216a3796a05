"""Erased users stay out of the copies, whatever the layout of the export."""

import json
import zipfile
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from fairsid.workspace.forgotten import Forgotten
from fairsid.workspace.params import read_params
from fairsid.workspace.sources import staged_sources
from fairsid.workspace.template import TEMPLATE
from fairsid.workspace.workspace import Workspace

INPUTS = Path(__file__).parents[1] / "inputs"
QUERIED = {
    "data.columns": ["who", "at", "what", "kind"],
    "data.query": "SELECT who AS user_id, what AS item_id FROM export WHERE who <> '3'",
}


@pytest.mark.parametrize(
    ("name", "settings", "erased", "kept"),
    [
        ("ga4-nested.jsonl", {}, ["m1", "p1"], ["p2", "p3"]),
        ("segment.jsonl", {}, ["u1", "an-u1"], ["u2", "u3"]),
        ("shopify-orders.csv", {}, ["a@example.invalid"], ["b@", "c@", "c@"]),
        ("no-header.csv", QUERIED, ["3"], ["1", "1", "2", "2"]),
    ],
)
def test_no_copy_of_a_zipped_export_names_an_erased_user(tmp_path, name, settings, erased, kept):
    with zipfile.ZipFile(export := tmp_path / "export.zip", "w") as archive:
        archive.write(INPUTS / name, name)
    (root := tmp_path / "shop").mkdir()
    settings = read_params(TEMPLATE, {"data.events": str(export), **settings})[0]
    Forgotten(root).add(erased[:1])
    with staged_sources(Workspace(root, settings)) as staged:
        inputs = staged.read()
        [copy] = (path for path in staged.folder.rglob("*") if path.is_file())
        cells = json.dumps(pq.read_table(copy).to_pydict())
    assert [user[:2] for user in inputs.events["user_id"].to_pylist()] == kept
    assert inputs.summary.columns["events"]["item_id"] != "item_id" or settings.data.query
    assert not any(f'"{user}"' in cells for user in erased)
    assert len(Forgotten(root).hashes) == len(erased)


def test_a_user_s_visits_go_from_both_logs_and_others_keep_their_own(tmp_path):
    logs = {
        "events": "user_id,visitor_id,item_id,time\nann,5,a,1\n,5,b,2\nbo,5,c,3\n5,6,d,4\n",
        "impressions": "visitor_id,item_id,time,rank,click\n5,a,1,1,1\n6,a,2,1,0\n",
    }
    for role, text in logs.items():
        (tmp_path / role).write_text(text)
    (root := tmp_path / "shop").mkdir()
    settings = read_params(TEMPLATE, {f"data.{role}": str(tmp_path / role) for role in logs})[0]
    Forgotten(root).add(["ann"])
    with staged_sources(Workspace(root, settings)) as staged:
        inputs = staged.read()
    assert inputs.events["item_id"].to_pylist() == ["c", "d"]
    assert inputs.events["user_id"].to_pylist() == ["bo", "5"]
    assert inputs.impressions["user_id"].to_pylist() == ["5"]
    assert inputs.impressions["time"].to_pylist() == [2000]
