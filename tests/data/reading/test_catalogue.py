import json

import pandas as pd
import pyarrow as pa
import pytest

LOG = "user,item\nu,a\nu,b\n"


def test_a_windows_catalogue_gives_every_item_a_row(read, rows, exports):
    inputs = read(exports / "clean.csv", exports / "items-windows.csv")
    assert inputs.items.column_names == ["item_id", "title", "text", "Category"]
    assert rows(inputs.items, "item_id", "title", "text") == [
        ("0042", "Crème brûlée torch", "Crème brûlée torch. Kitchen"),
        ("0107", 'Salt & pepper mill, 7"', 'Salt & pepper mill, 7". Kitchen'),
        ("2210", "=1+1 puzzle <b>deluxe</b>", "=1+1 puzzle <b>deluxe</b>. Games"),
        ("3005", None, "Games"),
        ("4001", "Café table", "Café table. Garden"),
    ]


def test_the_order_of_rows_and_columns_changes_nothing(read, rows):
    lines = [("a", "Pan", "X"), ("c", "Cup", ""), ("a", "Pot", "X"), ("a", "", "Y"), ("", "", "")]
    frame = pd.DataFrame(lines, columns=["id", "name", "brand"])
    inputs = read(LOG, frame.to_csv(index=False))
    assert inputs.items == read(LOG, frame.iloc[::-1, ::-1].to_csv(index=False)).items
    assert rows(inputs.items, "item_id", "text") == [("a", "Pan. X"), ("b", ""), ("c", "Cup")]
    assert inputs.summary.dropped == {"items: duplicate": 2}


def test_text_holds_words_and_no_ids_links_or_neighbours(read):
    record = {
        "asin": "B004756YJA",
        "title": "Cre\u0300me  B004756YJA pens&notes &amp;amp; more",
        "description": ["<p>Two</p>", "parts"],
        "store": "Acme",
        "brand_id": "x9",
        "photo": "https://example.com/a.jpg",
        "also_buy": ["B000000001"],
        "price": 3.5,
        "text": "B004756YJA",
    }
    [item] = read("user,asin\nu,B004756YJA\n", json.dumps(record)).items.to_pylist()
    assert item["text"] == "Crème pens&notes & more. Acme. Two , parts"
    assert (item["price"], item["text_"]) == (3.5, "B004756YJA")


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (("$1,234.50", "n/a"), [1234.5, None]),
        (("1.234,5 €", "3"), [1234.5, 3]),
        (("1,234", "3"), ["1,234", "3"]),
        ((".5", "\\N"), [0.5, None]),
        (("007", "3"), ["007", "3"]),
        (("TRUE", "false"), [True, False]),
    ],
)
def test_attributes_are_typed_only_when_there_is_no_doubt(read, cells, values):
    assert read(LOG, "id;x\na;{}\nb;{}\n".format(*cells)).items["x"].to_pylist() == values


def test_a_placeholder_is_no_title(read, rows):
    items = read(LOG, "id,title\na,NULL\nb,Infinity\n").items
    assert rows(items) == [("a", None, ""), ("b", "Infinity", "Infinity")]


def test_settings_choose_the_title_and_the_text(read, rows):
    items = "Nr,Bezeichnung,Marke,Notiz\na,Topf,Acme,intern\n"
    names = {"catalogue_id_column": "Nr", "title_column": "Bezeichnung", "text_columns": ["Marke"]}
    assert rows(read(LOG, items, **names).items, "text") == [("Topf. Acme",), ("",)]


def test_the_id_is_the_column_that_the_log_uses(read):
    inputs = read("user,sku\nu,a\n", "item_id,sku,title\n1,a,Pan\n")
    assert inputs.summary.top_items[0].title == "Pan"


def test_a_review_title_does_not_describe_the_item(read, rows):
    assert rows(read("user,item,rating,title,text\nu,a,5,Great,Yes\n").items) == [("a", None, "")]


@pytest.mark.parametrize(
    "items",
    [
        'id,embedding\nc,\na,"[0.5, -1]"\n',
        "item_id:token\temb:float_seq\nc\t\na\t0.5 -1\n",
        "id,emb_10,emb_2\nc,,\na,-1,0.5\n",
        '{"id": "c"}\n{"id": "a", "vector": [0.5, -1]}\n',
        pa.table({"id": ["c", "a"], "vector": [None, [0.5, -1]]}),
    ],
)
def test_vectors_stay_with_their_items(read, rows, items):
    table = read(LOG, items).items
    assert rows(table) == [("a", None, "", [0.5, -1]), ("b", None, "", None), ("c", None, "", None)]
    assert table["vector"].type == pa.list_(pa.float32(), 2)


@pytest.mark.parametrize(
    ("items", "cause"),
    [
        ("id,vector\na,1 2\nb,1 2\nc,1\n", 'line 4: the vector of "c" has 1 numbers'),
        ("id,vector\na,1 nan\n", "not a finite number"),
        ("id,vector\na,1 x\n", "not a finite number"),
        ("id,title\n", "no rows"),
        ('id,title\na,"P\nan"\nb,"Pot\nc,Cup\n', "line 4: a quoted field is not closed"),
        ("id,x\na," + "[" * 101 + "]" * 101, "limit of 100 levels"),
        ("id,title\n42,Pan\n", 'Its ids look like "42", and those of the events like "a", "b"'),
    ],
)
def test_a_catalogue_that_cannot_serve_is_refused(refusal, items, cause):
    assert cause in refusal(LOG, items)
