import json
import subprocess
import sys
from pathlib import Path

import pytest
from typer import Typer
from typer.testing import CliRunner

from fairsid.cli.inspect import inspect
from fairsid.errors import InputError

INPUTS = Path(__file__).parents[1] / "inputs"


def run(*arguments):
    app = Typer()
    app.command()(inspect)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_json_has_the_fields_of_the_contract():
    summary = json.loads(run("--events", INPUTS / "orders.csv", "--json"))
    assert (summary["events"], summary["users"], summary["items"]) == (8, 3, 4)
    assert summary["first_time"] == "2025-03-02T09:30:00Z"
    assert summary["last_time"] == "2025-03-28T16:30:00Z"
    assert [event["user_id"] for event in summary["sample"]] == ["101", "102", "101", "103", "102"]
    assert summary["sample"][0] == {
        "user_id": "101",
        "item_id": "0042",
        "timestamp": "2025-03-02T09:30:00Z",
    }
    assert summary["columns"]["events"]["user_id"] == "CustomerID"
    assert summary["dropped"] == {"no user": 1}


def test_titles_are_printed_as_text(tmp_path):
    items = tmp_path / "items.csv"
    items.write_text("id,title\n0042,[bold]Torch[/red] :smile:\n0107,Mill\n")
    ignore = 'data.ignore_items=["0107"]'
    shown = run("--events", INPUTS / "clean.csv", "--items", items, "--set", ignore)
    assert "6 events, 3 users, 3 items" in shown
    assert "[bold]Torch[/red] :smile:" in shown
    assert "Mill" not in shown


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("seed=1", 'no setting "seed"'),
        ("data.min_ratng=1", 'Did you mean "data.min_rating"'),
        ("data.ignore_items=[0042]", "quotes"),
        ("data.items=other.csv", "--items"),
    ],
)
def test_a_setting_that_would_be_ignored_or_misread_is_refused(setting, cause):
    with pytest.raises(InputError, match=cause):
        run("--events", INPUTS / "clean.csv", "--set", setting)


def test_inspecting_imports_no_slow_library():
    script = (
        "import sys, pathlib; from fairsid.cli.inspect import inspect\n"
        "assert 'duckdb' not in sys.modules\n"
        "inspect(*map(pathlib.Path, sys.argv[1:]))\n"
        "assert not {'pandas', 'torch', 'great_expectations'} & set(sys.modules)"
    )
    files = [INPUTS / "orders.csv", INPUTS / "items-windows.csv"]
    subprocess.run([sys.executable, "-c", script, *files], check=True, capture_output=True)
