import bz2
import csv
import gzip
import json
import lzma
from datetime import datetime

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

CSV = "user_id,item_id,timestamp\nNA,0042,1740907800\n1234567890123456789,é7,1740997800\n"
EVENTS = [("NA", "0042", 1740907800000), ("1234567890123456789", "é7", 1740997800000)]
RECORDS = [
    {"user_id": "NA", "item_id": "0042", "timestamp": 1740907800},
    {"timestamp": 1740997800.0, "Item_ID": "é7", "user_id": 1234567890123456789},
]
TABLE = pa.table(list(zip(*EVENTS, strict=True)), ["user_id", "item_id", "timestamp"])
SAVINGS = {
    "gzip": gzip.compress(CSV.encode()),
    "bz2": bz2.compress(CSV.encode()),
    "xz": lzma.compress(CSV.encode()),
    "utf-16": CSV.replace(",", "\t").encode("utf-16"),
    "windows": CSV.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CSV.replace("\n", "\r"),
    "pipes": CSV.replace(",", "|"),
    "spaces": CSV.replace(",", " "),
    "padded": CSV.replace(",", ", ").replace("\n", " ,\n  \n,,\n"),
    "quoted": '"' + CSV.replace(",", '";"').replace("\n", '"\n"')[:-1],
    "commas in a name": CSV.replace(",", ";").replace("\n", ";a, b, c, d, e\n"),
    "preamble": 'sep=,\n"Item export, March"\nProduct,All\n\n' + CSV + "Total,,\n",
    "joined files": CSV + CSV,
    "json lines": "".join(json.dumps(record) + "\r\n\n" for record in RECORDS),
    "json array": json.dumps(RECORDS, indent=2),
}


@pytest.mark.parametrize(
    "name",
    [
        "clean.csv",
        "spreadsheet.csv",
        "atomic.inter",
        "ratings.dat",
        "reviews.jsonl",
        "orders.csv",
        "events.zip",
        "events.csv.zst",
    ],
)
def test_every_export_reads_as_the_clean_file(read, rows, exports, name):
    with (exports / "clean.csv").open() as file:
        clean = list(csv.reader(file))[1:]
    inputs = read(exports / name)
    assert rows(inputs.events) == [
        (user, item, datetime.fromisoformat(time).timestamp() * 1000) for user, item, time in clean
    ]
    assert inputs.events.schema.types[:3] == [pa.string(), pa.string(), pa.int64()]
    assert inputs.summary.dropped == ({"no user": 1} if name == "orders.csv" else {})
    assert any("MovieLens" in note for note in inputs.summary.notes) == (name == "ratings.dat")
    assert any('".0"' in note for note in inputs.summary.notes) == (name == "orders.csv")


@pytest.mark.parametrize("saving", SAVINGS)
def test_the_way_a_file_is_saved_changes_nothing(read, rows, saving):
    assert rows(read(SAVINGS[saving]).events) == EVENTS


def test_short_utf8_is_not_taken_for_windows_1252(read, rows):
    assert rows(read("user,item\nu,\u22121\n").events) == [("u", "\u22121", 0)]


def test_a_windows_letter_far_into_the_file_is_found(read):
    text = "user,item\n" + "".join(f"u{n},{'x' * 100}\n" for n in range(5000)) + "u,£5\n"
    assert read(text.encode("cp1252")).events["item_id"][-1].as_py() == "£5"


def test_a_named_encoding_leaves_the_utf8_files_alone(read, rows):
    items = "id,title\n0042,Чайник\n".encode("cp1251")
    assert rows(read(CSV, items, encoding="cp1251").items) == [
        ("0042", "Чайник", "Чайник"),
        ("é7", None, ""),
    ]


@pytest.mark.parametrize("name", ["it's [1] *.parquet", "a?.csv"])
def test_a_path_is_never_a_pattern(read, rows, tmp_path, name):
    (tmp_path / "ab.csv").write_text("user,item\nother,file\n")
    pq.write_table(TABLE, tmp_path / name)
    assert rows(read(tmp_path / name).events) == EVENTS


def test_a_parquet_folder_gives_its_partitions_as_text(read, rows, tmp_path):
    folder = tmp_path / "log [1]'"
    pq.write_to_dataset(TABLE, folder, partition_cols=["item_id"])
    (folder / "_SUCCESS").touch()
    assert rows(read(folder).events) == EVENTS


def test_a_workbook_is_read_from_the_sheets_that_hold_the_log(read, rows, tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["About this export"])
    for user, item, day in [(101, "0042", 2), (102, 7, 3)]:
        sheet = workbook.create_sheet()
        for row in [["March"], [], ["Customer", "SKU", "Date"]]:
            sheet.append(row)
        sheet.append([user, item, datetime(2025, 3, day, 7 + day, 30)])
    workbook.save(tmp_path / "log.xlsx")
    assert rows(read(tmp_path / "log.xlsx").events) == [
        ("101", "0042", 1740907800000),
        ("102", "7", 1740997800000),
    ]


def test_frames_are_read_like_files(read, rows):
    assert rows(read(TABLE).events) == EVENTS
    times = pd.to_datetime(["2025-03-02 10:30", "2025-03-03", "2025-03-04"], format="ISO8601")
    frame = pd.DataFrame(
        {"User": [101, None, 102], "Item": ["a", "b", 7], "Time": times.tz_localize("CET")}
    ).set_index("Item")
    assert rows(read(frame).events) == [("101", "a", 1740907800000), ("102", "7", 1741042800000)]


@pytest.mark.parametrize(
    ("items", "title"),
    [
        ('id,title\n0042,"7"", two\nlines"\n', '7", two lines'),
        ('id,title\n0042,"7\\", by Spark"\n', '7", by Spark'),
        ('id\ttitle\n0042\t"Up" and away\n', '"Up" and away'),
        ('0042::"Up", The (2009)::Comedy\n', '"Up", The (2009)'),
        ("id,title,brand\n0042,Short row\n", "Short row"),
    ],
)
def test_quotes_are_read_as_their_writer_meant(read, items, title):
    assert read(CSV, items).items["title"][0].as_py() == title


def test_column_names_and_values_are_never_sql(read, rows):
    name = "x\"'); DROP TABLE raw; --{0}"
    events = json.dumps({name: "u'1", "item": "a'"}) + "\n" + json.dumps({name: "v", "item": "b'"})
    assert rows(read(events, user_column=name, ignore_items=["b'"]).events) == [("u'1", "a'", 0)]


FAULTS = {
    "empty": ("\n", "events.csv is empty"),
    "no bytes": ("", "events.csv is empty"),
    "two encodings": (CSV.encode() + "u,£5,1\n".encode("cp1252"), "throughout"),
    "header only": ("user,item\n", "no rows"),
    "no header": ("u1,a\nu2,b\n", "add a header line"),
    "open quote": (CSV + 'u,"a,1\nv,b,2\n', "line 4: a quoted field is not closed"),
    "extra fields": (CSV + "u,a,b,1\n" * 2, "line 4: more fields"),
    "long line": (CSV + "x" * 2_000_001 + "\n", "line 4: longer than the limit of 2,000,000"),
    "long id": (CSV + f"\n{'x' * 1001},a,1\n", "line 5"),
    "rounded id": (CSV + "1.23457E+18,a,1740997800\n", 'line 4: "1.23457E+18" is a long id'),
    "nested id": ('{"user": [1], "item": "a"}', "a list or a record"),
    "rounded float": (pa.table({"user": [2.0**53 + 2], "item": ["a"]}), "rounded as a number"),
    "bad json": ('{"user": 1, "item": 2}\n{"user\n{"user\n', "line 2: not a JSON record"),
    "cut gzip": (gzip.compress(CSV.encode())[:-9], "cut short"),
    "cut parquet": (b"PAR1" + bytes(50), "cannot be read"),
    "cut zip": (b"PK\x03\x04" + bytes(50), "cut short"),
    "cut zstd": (pa.compress(CSV.encode(), "zstd", asbytes=True)[:-9], "cut short"),
    "huge zstd": (pa.compress(bytes(10**6), "zstd", asbytes=True) * 101, "over 200 times"),
    "cut workbook": (b"\xd0\xcf\x11\xe0" + bytes(50), "not a workbook"),
    "cut feed": ("<rss><item><id>1</id></item><item>", "not well-formed"),
    "binary": (bytes(range(256)), "UTF-8"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_file_is_refused_with_its_cause(refusal, fault):
    content, cause = FAULTS[fault]
    assert cause in refusal(content)


def test_a_missing_file_is_named(refusal, tmp_path):
    assert "gone.csv does not exist" in refusal(tmp_path / "gone.csv")
    assert "no Parquet files" in refusal(tmp_path)
    assert "nothing to read" in refusal()
