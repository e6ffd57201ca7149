import pandas as pd
import pytest

from trapline_schema.errors import TraplineError
from trapline_train.datasets.cameras import name_cameras


def cameras(*folders, level=None, at_once=False):
    """Each folder has two photos, after the last folder's unless `at_once`."""
    days = [day + (0 if at_once else 10 * at) for at in range(len(folders)) for day in (0, 5)]
    times = pd.Series(pd.Timestamp("2020-01-01 10:00") + pd.to_timedelta(days, "D"))
    return name_cameras(pd.Series(folders).repeat(2).set_axis(times.index), times, level).tolist()[
        ::2
    ]


@pytest.mark.parametrize(
    "folders",
    [
        ("north/100EK113", "north/101EK113"),
        ("north/DCIM/100RECNX", "north/dcim/101_BTCF"),
        ("north/2016-04/DCIM/100EK113", "north/2016-05/DCIM/100EK113"),
        ("north/20160412", "north/12.05.2016", "north/June 2016"),
        ("2016-04/north", "2016-05/north"),
        ("north/card1", "north/Card 2", "north/north_R3"),
    ],
)
def test_overflow_folders_and_successive_cards_are_one_camera(folders):
    assert cameras(*folders) == ["north"] * len(folders)


@pytest.mark.parametrize(
    "folders", [("site/cam1", "site/cam2"), ("card1", "card2"), ("101", "102"), ("a/1", "a/2")]
)
def test_other_folders_are_other_cameras(folders):
    assert cameras(*folders) == list(folders)


def test_cards_that_were_in_use_at_once_are_two_cameras():
    assert cameras("north/card1", "north/card2", at_once=True) == ["north/card1", "north/card2"]


def test_an_option_says_which_level_is_the_camera():
    folders = ("winter/north/a", "spring/north/b", "spring/south/a")
    assert cameras(*folders, level=2) == cameras(*folders, level=-2) == ["north", "north", "south"]
    assert cameras(*folders, level=0) == ["."] * 3
    assert cameras("A/cam1/x", "B/cam1/x", level=2, at_once=True) == ["A/cam1", "B/cam1"]
    with pytest.raises(TraplineError, match="no photo is that many folders down"):
        cameras(*folders, level=4)
