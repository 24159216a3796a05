from pathlib import Path

import pyarrow as pa
import pytest

from fairsid.data.reading.inputs import read_inputs
from fairsid.data.reading.settings import DataSettings
from fairsid.recommend.where import meets

INPUTS = Path(__file__).parents[1] / "inputs"


def matches(catalogue, where):
    items = read_inputs(INPUTS / "sku-events.csv", catalogue, None, DataSettings()).items
    return items["item_id"].filter(meets(items, where)).to_pylist()


@pytest.mark.parametrize("column", ["genres", "Tags"])
def test_a_list_meets_what_one_of_its_values_does(column):
    def found(condition):
        return matches(INPUTS / "genres-items.jsonl", {column: condition})

    assert (found("Drama"), found("Horror")) == (["APR-B", "KET-1", "TRW-1"], ["APR-R", "TRW-1"])
    assert (len(found(["Comedy", "Horror"])), found("Dram")) == (3, [])
    assert found("Drama, Comedy" if column == "genres" else "Drama|Comedy") == ["KET-1"]


@pytest.mark.parametrize(
    ("column", "cells", "value"),
    [
        ("path", [["Clothing", "Hats"], ["Clothing, Shoes", "Boots"]], "Clothing"),
        ("cast", ["['Ada', \"O'Neil\"]", "['Ada Lane']"], "Ada"),
        ("keywords", ["red; blue", "reddish, blue"], "red"),
        ("brand", ["Ash", "Ash, Oak & Co"], "Ash"),
        ("size_ids", [[38, 40], [138]], 38),
    ],
)
def test_only_a_list_is_split_and_only_between_its_values(column, cells, value):
    catalogue = pa.table({"item_id": ["APR-B", "APR-R"], column: cells})
    assert matches(catalogue, {column: value}) == ["APR-B"]
