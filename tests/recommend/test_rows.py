import json
import re

import pytest
from typer.testing import CliRunner

from fairsid import InputError, Recommender
from fairsid.cli.app import app
from fairsid.hardware import CPU
from fairsid.recommend.messages import Request
from fairsid.serving.follower import Follower
from fairsid.store.location import Location
from fairsid.store.store import Store

PARAMS = """\
seed: [  # A mistake in another setting does no harm.
rows:
  # The first page.
  home:
    k: 4
    where: {brand: [Eskel, Brisko]}
    exclude: [P0549]
    boost: [{where: {price: {min: 50}}, factor: 3}]
data: {}
"""
HOME = {
    "k": 4,
    "where": {"brand": ["Eskel", "Brisko"]},
    "exclude": ["P0549"],
    "boost": [{"where": {"price": {"min": 50}}, "factor": 3}],
}
WHO = {"user_id": "U0007", "now": "2026-01-01"}


@pytest.fixture
def folder(recommender, tmp_path):
    recommender.save(tmp_path)
    (tmp_path / "params.yaml").write_text(PARAMS)
    return tmp_path


def run(folder, line):
    return (
        CliRunner().invoke(app, [*line.split(), "-C", str(folder)], catch_exceptions=False).stdout
    )


def test_a_row_gives_what_a_request_leaves_out_and_filters_add_up(folder):
    Recommender.load(folder).save(folder / "saved")
    served = Recommender.load(folder / "saved")
    home = served.recommend(row="home", **WHO).items
    assert home == served.recommend(**HOME, **WHO).items
    own = {"k": 10, "where": {"department": "Pets"}, "exclude": [home[0].item_id]}
    joined = (
        HOME | own | {"where": HOME["where"] | own["where"], "exclude": ["P0549", home[0].item_id]}
    )
    # As BentoML passes it on: every field, and no word of which were given.
    passed = Request.model_construct(**dict(Request(row="home", **own, **WHO)))
    assert served.recommend_many([passed])[0].items == served.recommend(**joined, **WHO).items
    assert len(served.recommend_all(row="home")) == 4 * len(served.snapshot.user_ids)
    with pytest.raises(InputError, match=r'no "cart"\. There are home'):
        served.recommend(row="cart")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("k: 4", "k: 0", r"rows\.home\.k"),
        ("k: 4", "k: [", "YAML"),
        ("{brand", "{colour", r"rows\.home\.where\.colour"),
    ],
)
def test_the_service_follows_an_edit_and_keeps_its_rows_through_a_bad_one(
    folder, old, new, message
):
    follower = Follower(Store(folder), "champion", CPU)
    for text, length, problem in [
        (PARAMS, 4, ""),
        (PARAMS.replace(old, new), 4, message),
        (PARAMS.replace("4", "6"), 6, ""),
    ]:
        (folder / "params.yaml").write_text(text)
        follower.poll()
        assert len(follower.recommender.recommend(row="home").items) == length
        assert bool(follower.problems) == bool(problem)
        assert re.search(problem, follower.problems.get("rows", ""))


def test_a_replica_takes_its_rows_from_the_location(folder):
    follower = Follower(Store(folder), "champion", CPU, location := Location(str(folder / "sent")))
    location.write("rows.json", json.dumps({"rows": {"home": {"k": 2}}}))
    follower.poll(["rows"])
    assert len(follower.recommender.recommend(row="home").items) == 2


def test_the_command_line_gives_python_s_lists(folder):
    served, who = Recommender.load(folder), "recommend --user U0007 --now 2026-01-01"
    rules = {"max_per": {"brand": 2}, "variety": 0.5, "value": "price", "offset": 1, "max_seen": 1}
    words = "--max-per brand=2 --variety 0.5 --value price --offset 1 --max-seen 1"
    for line, answer in {
        "--row home": served.recommend(**HOME, **WHO),
        "--only-seen --explain": served.recommend(only_seen=True, explain=True, **WHO),
        f"{words} --boost 3:price>=50": served.recommend(**rules, boost=HOME["boost"], **WHO),
        "--basket P0001 P0002": served.recommend(basket=["P0001", "P0002"], **WHO),
        "--rerank gone P0001 P0002": served.rerank(["gone", "P0001", "P0002"], **WHO),
    }.items():
        assert (
            json.loads(run(folder, f"{who} {line} --json"))["items"] == answer.model_dump()["items"]
        )
        assert all(
            item.item_id in run_ for run_ in [run(folder, f"{who} {line}")] for item in answer.items
        )
    assert json.loads(run(folder, "rows --json")) == {"home": HOME}
    run(folder, f"audience P0001 -n 5 --now 0 --out {folder / 'users.csv'}")
    users = [line.split(",")[0].strip('"') for line in (folder / "users.csv").read_text().split()]
    assert users == ["user_id", *served.audience("P0001", 5, now=0)["user_id"].to_pylist()]
