import struct

import pandas as pd
import pytest
from PIL import ExifTags, Image
from tests.helpers import photo

from trapline.data.sequences import group_photos
from trapline.data.time_faults import DATE_ONLY, STUCK, UNDATED, find_time_faults
from trapline.io.exif import read_time
from trapline.io.times import parse_clock
from trapline_schema.errors import TraplineError
from trapline_schema.manifest import Bursts


def parsed(*spellings, order=None, paths=None):
    texts = pd.Series(spellings, range(2, len(spellings) + 2), "str")
    paths = paths and pd.Series(map(str, paths), texts.index)
    return parse_clock(texts, "t.csv", order, paths).tolist()


@pytest.mark.parametrize(
    "spelling",
    [
        *("2015-11-30T15:54:00+02:00", "2015:11:30 15:54:00", "2015/11/30 3:54 pm"),
        *("30/11/2015 15:54", "11/30/2015 3:54 PM", "30.11.2015 15.54.00"),
        *("30/11/15 15:54", "11/30/15 3:54:00 PM", "30-Nov-15 15:54", "Nov 30, 2015, 3:54 PM"),
    ],
)
def test_spellings_of_one_time(spelling):
    assert parsed(spelling) == [pd.Timestamp("2015-11-30 15:54")]


def test_midnight_and_noon_on_a_twelve_hour_clock():
    assert [time.hour for time in parsed("11/30/15 12:10 AM", "11/30/15 12:10 PM")] == [0, 12]


def test_other_rows_settle_the_order():
    assert parsed("01/02/2015 10:00", "13/02/2015 10:00")[0].month == 2
    assert parsed("01/02/15 10:00", "02/13/2015")[0].month == 1


def test_an_ambiguous_table_names_the_option_that_settles_it():
    with pytest.raises(TraplineError, match=r"row 2.*day or the month first.*--date-order"):
        parsed("01/02/2015 10:00")
    assert parsed("01/02/2015 10:00", order="day-first")[0].month == 2
    assert parsed("01/02/2015 10:00", order="month-first")[0].month == 1
    assert parsed("15/02/01 10:00", order="year-first")[0] == pd.Timestamp("2015-02-01 10:00")
    with pytest.raises(TraplineError, match="contradicts --date-order month-first"):
        parsed("13/02/2015 10:00", order="month-first")


@pytest.mark.parametrize("taken", ["2003:02:01", "2003:01:02", "2001:02:03"])
def test_the_photos_settle_the_order(tmp_path, taken):
    paths = [photo(tmp_path / "a.jpg", taken=f"{taken} 10:00:00"), tmp_path / "gone.jpg"]
    assert f"{parsed('01/02/03 10:00', '04/05/03 10:00', paths=paths)[0]:%Y:%m:%d}" == taken


@pytest.mark.parametrize("order", [None, "day-first"])
def test_a_table_that_mixes_orders_is_refused(order):
    with pytest.raises(TraplineError, match=r"mixes two orders.*row 2.*row 4"):
        parsed("13/02/2015 10:00", "14/02/2015 10:00", "02/15/2015 10:00", order=order)


def test_a_few_invalid_dates_are_undated_and_most_are_refused(caplog):
    times = parsed("2015:00:00 10:00:00", "31/02/2015 10:00", *["2015-02-03 10:00"] * 3)
    assert list(map(pd.isna, times)) == [True, True, False, False, False]
    assert "row 2" in caplog.text and "Undated for that reason: 2" in caplog.text
    with pytest.raises(TraplineError, match="row 2: '43831.5' is not a date"):  # noqa: RUF043
        parsed("43831.5", "43832.5", "2015-02-03 10:00")


def test_a_reconyx_maker_note_outranks_the_time_of_the_last_edit(tmp_path):
    exif, note = (
        Image.Exif(),
        b"\x01\xf1".ljust(22, b"\0") + struct.pack("<6H", 5, 4, 3, 2, 1, 2016),
    )
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.MakerNote] = note
    exif[ExifTags.Base.DateTime] = "2020:01:01 10:00:00"
    Image.new("RGB", (8, 8)).save(tmp_path / "a.jpg", exif=exif)
    assert read_time(tmp_path / "a.jpg") == pd.Timestamp("2016-02-01 03:04:05")


HOURLY = [f"2020-01-01 {hour:02}:00:00" for hour in range(24)]


@pytest.mark.parametrize(
    ("stamps", "faults"),
    [
        ([None, "2020-01-01 10:00:01"], {UNDATED: 1}),
        (["2020-01-01 10:00:01"] * 3, {}),
        (["2020-01-01 10:00:01"] * 6, {STUCK: 6}),
        (["2020-01-01 10:00:01"] * 11 + HOURLY, {STUCK: 11}),
        (["2020-01-02 10:01:00"] * 20 + HOURLY, {}),  # A spreadsheet dropped the seconds.
        (["2020-01-01", "2020-01-02"] * 12, {DATE_ONLY: 24}),
        (["2020-01-01", "2020-01-02"], {DATE_ONLY: 2}),
        (["2020-01-02"] * 2 + HOURLY, {DATE_ONLY: 2}),
    ],
)
def test_times_that_say_nothing(stamps, faults):
    times = pd.Series(pd.to_datetime(stamps, format="ISO8601"))
    found = find_time_faults(times, pd.Series(["north"] * len(times)))
    assert found[found.ne("")].astype("str").value_counts().to_dict() == faults


def grouped(times, sequences, cameras="n", seasons=""):
    photos = pd.DataFrame({"time": pd.to_datetime(times, format="ISO8601"), "sequence": sequences})
    photos = photos.assign(name=photos.index.astype("str"), camera=cameras, season=seasons)
    return group_photos(photos, Bursts()).tolist()


def test_photos_with_a_stuck_clock_or_a_bare_date_are_not_one_burst():
    assert len(set(grouped(["2020-01-01 10:00"] * 8, ""))) == 8
    assert len(set(grouped(["2020-01-01"] * 3, ""))) == 3
    assert len(set(grouped(["2020-01-01 10:00"] * 3, ""))) == 1


def test_a_sequence_id_that_is_used_again_is_split():
    times = ["2020-01-01 10:00:00", "2020-06-01 10:00:00", "2020-01-01 10:00:02", None]
    assert grouped(times[:3], "7") == ["7", "7 (2)", "7"]
    assert grouped([None] * 3, "7", seasons=["S1", "S2", "S1"]) == ["7", "7 (2)", "7"]
    assert grouped(times[::2], "7", cameras=["n", "s"]) == ["n#7", "s#7"]
    assert grouped(["2020-12-31 23:59:59", "2021-01-01 00:00:01", None], "7") == ["7"] * 3
