import pytest

from fairsid.errors import InputError


def test_a_pattern_s_folders_give_columns_and_one_file_s_floats_split_no_user(read, tmp_path):
    for kind, row in {"view": "1,a", "cart": "1.0,b", "return": "1,c"}.items():
        (tmp_path / f"event_type={kind}").mkdir()
        (tmp_path / f"event_type={kind}" / "part.csv").write_text(f"user_id,item_id\n{row}\n")
    events = read(tmp_path / "*" / "*.csv").events.to_pydict()
    assert (events["user_id"], events["item_id"]) == (["1", "1"], ["b", "a"])


def test_a_pattern_reads_as_its_files_would_if_they_were_one(read, tmp_path):
    (folder := tmp_path / "[exports]").mkdir()
    (folder / "1.csv").write_text("Orders\nuser_id,item_id,timestamp\n007,a,01/02/2025\n")
    (folder / "2.csv").write_text("Timestamp;Item ID;User ID\n13/02/2025;b;007\n")
    (folder / ".3.csv").write_text("half written")
    whole = read("user_id,item_id,timestamp\n007,a,2025-02-01\n007,b,2025-02-13\n")
    assert read(folder / "*.csv").events == whole.events

    (folder / "4.csv").write_text("user_id,item_id\n007,c\n")
    with pytest.raises(InputError, match=r"4\.csv has the columns"):
        read(folder / "*.csv")
    with pytest.raises(InputError, match="does not exist"):
        read(folder / "*.json")
