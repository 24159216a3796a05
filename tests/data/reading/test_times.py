from datetime import UTC, datetime

import pytest

MOMENT = datetime(2025, 3, 14, 15, 30, tzinfo=UTC).timestamp() * 1000
MIDNIGHT = datetime(2025, 3, 14, tzinfo=UTC).timestamp() * 1000


def log(*times):
    return "user;item;time\n" + "".join(f"u{n};a;{time}\n" for n, time in enumerate(times))


@pytest.mark.parametrize(
    ("spellings", "expected"),
    [
        (["1741966200", "1741966200000", "1741966200000000", "1741966200000000000"], MOMENT),
        (["1741966200.25", "1741966200,25"], MOMENT + 250),
        (["2025-03-14T15:30Z", "2025-03-14 21:00:00+05:30", "2025-03-14 16:30:00 +0100"], MOMENT),
        (
            ["2025/3/14 15:30", "2025.03.14 15:30", "2025-03-14 3:30 PM", "2025年3月14日 15:30"],
            MOMENT,
        ),
        (["2025-03-14 15:30:00,000", "2025-03-14 15:30:00 UTC", "20250314T153000Z"], MOMENT),
        (["14/03/2025 15:30", "14.3.25, 15:30:00", "14-03-2025 16:30 +01:00"], MOMENT),
        (["3/14/2025 3:30 PM", "03/14/25 3:30pm", "3/14/2025 15:30:00.000"], MOMENT),
        (["14 March 2025 15:30", "Mar 14, 2025 3:30 PM", "14-Mar-25 15:30"], MOMENT),
        (["Fri, 14 Mar 2025 15:30:00 GMT", "Friday, March 14, 2025 3:30 PM"], MOMENT),
        (
            [
                "2025-03-14 16:30:00.000000001 +0100 CET m=+0.001",
                "2025-03-14 15:30:00 +0000 UTC",
                "2025-03-14 12:30:00 -0300 -03",
                "2025-03-14T16:30+01:00[Europe/Berlin]",
                "Fri Mar 14 2025 16:30:00 GMT+0100 (Central European Standard Time)",
                "Fri Mar 14 15:30:00 UTC 2025",
                "Fri Mar 14 16:30:00 +0100 2025",
                "14/Mar/2025:10:30:00 -0500",
            ],
            MOMENT,
        ),
        (["45730.6458333333"], MOMENT),
        (["20250314153000", "202503141530"], MOMENT),
        (["20250314", "20250314.0"], MIDNIGHT),
    ],
)
def test_every_spelling_gives_the_same_instant(read, spellings, expected):
    assert read(log(*spellings)).events["time"].to_pylist() == [expected] * len(spellings)


def test_ambiguous_dates_are_refused_until_a_setting_settles_them(read, refusal, exports):
    assert refusal(exports / "ambiguous-dates.csv") == (
        'ambiguous-dates.csv, line 2: "03/04/2025" may be 3 April or 4 March, and no other date '
        'in the file settles it.\nSet data.time_format to "%d/%m/%Y" or "%m/%d/%Y".'
    )
    for pattern, day in [("%d/%m/%Y", "2025-04-03"), ("%m/%d/%Y", "2025-03-04")]:
        summary = read(log("03/04/2025 10:00"), time_format=pattern).summary
        assert summary.first_time == f"{day}T10:00:00Z"


def test_one_late_date_settles_the_order_of_all(read):
    summary = read(log(*["03/04/2025"] * 20_000, "13/04/2025")).summary
    assert summary.first_time == "2025-04-03T00:00:00Z"


def test_a_one_digit_month_is_not_taken_for_a_year(read):
    assert read(log("3/11/25", "3/14/25")).summary.first_time == "2025-03-11T00:00:00Z"


def test_dates_with_dots_are_day_first(read):
    assert read(log("03.04.2025")).summary.first_time == "2025-04-03T00:00:00Z"


@pytest.mark.parametrize(
    ("times", "settings", "cause"),
    [
        (["13/04/2025", "04/13/2025"], {}, 'line 3: "04/13/2025" is month first'),
        (["15/02/2025", "31/02/2025", "30/02/2025"], {}, 'unreadable time "31/02/2025"'),
        (["25-03-14"], {}, "25 March 2014 or 14 March 2025"),
        (["2025-03-14", "soon", "infinity"], {}, 'line 3: unreadable time "soon"'),
        (["2025-03-14"], {"time_format": "%d/%m/%Y"}, "no time is written that way"),
        (["2025-03-14"], {"time_format": "%Q"}, "not a valid pattern"),
    ],
)
def test_doubtful_times_are_refused(refusal, times, settings, cause):
    assert cause in refusal(log(*times), **settings)


def test_a_zone_applies_only_to_times_that_name_none(read):
    times = log("2025-03-14 16:30", "14.03.2025 16:30", "2025-03-14T15:30Z", "20250314T153000Z")
    assert read(times, time_zone="Europe/Berlin").events["time"].to_pylist() == [MOMENT] * 4


def test_small_numbers_keep_their_order_in_any_unit(read):
    assert read(log(3, 0)).events["time"].to_pylist() == [0, 3000]
    assert read(log(3, 0), time_format="ms").events["time"].to_pylist() == [0, 3]


def test_a_date_column_and_a_clock_column_make_one_time(read):
    assert read("user,item,Date,Time\nu,a,3/14/2025,15:30\n").events["time"][0].as_py() == MOMENT


def test_columns_for_the_parts_of_a_date_make_one_time(read):
    text = "user,item,Minute,Day,Month,Year,Hour\nu,a,30,14,3,2025,15\nv,a,30.0,14,Mar,2025,15\n"
    assert read(text).events["time"].to_pylist() == [MOMENT] * 2


def test_times_under_an_unknown_name_are_asked_about(read, refusal):
    events = "user,item,Zeitpunkt\nu,a,2025-03-14\n"
    assert "data.time_column" in refusal(events)
    assert read(events, time_column="zeitpunkt").events["time"][0].as_py() == MIDNIGHT
    assert not read(events, time_column="none").summary.has_times


@pytest.mark.parametrize("zone", ["BST", "CST", "CEST"])
def test_a_zone_named_by_letters_is_not_guessed(refusal, zone):
    assert "data.time_zone" in refusal(log(f"2025-07-01 12:00:00 {zone}"))


def test_zone_letters_are_found_far_into_the_file(refusal):
    times = log(*["2025-01-01 12:00:00 GMT"] * 2000, "2025-07-01 12:00:00 BST")
    assert 'line 2002: "2025-07-01 12:00:00 BST" names its zone' in refusal(times)
