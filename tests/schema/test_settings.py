import pandas as pd
import pytest

from trapline_schema.errors import TraplineError
from trapline_schema.manifest import Member, View
from trapline_schema.settings import parse_settings
from trapline_train.datasets.serengeti import SERENGETI_LABELS

VIEW = {"kind": "whole", "width": 8, "height": 6}


def test_nested_settings_are_built():
    member = parse_settings(Member, {"network": "n", "view": VIEW, "weight": 2}, "f")
    assert member == Member("n", View("whole", 8, 6), weight=2.0)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"network": "n", "view": VIEW | {"widht": 1}}, "unknown key 'view.widht'"),
        ({"network": "n"}, "missing key 'view'"),
        ({"network": "n", "view": VIEW | {"width": "8"}}, "view.width must be of type int"),
        ({"network": "n", "view": VIEW | {"kind": "round"}}, "must be one of"),
        ({"network": "../n", "view": VIEW}, "not a plain file name"),
    ],
)
def test_faults_name_the_key(values, message):
    with pytest.raises(TraplineError, match=message):
        parse_settings(Member, values, "f")


def test_the_serengeti_labels_are_the_organizers(samples):
    submission = pd.read_csv(samples / "formats/hakuna/second_place_local_submission.csv")
    assert tuple(submission.columns[1:]) == SERENGETI_LABELS
