"""Saving images.csv several times before it is rewritten, and changing its headings."""

import shutil

import pytest
from tests.survey.edited_survey import EditedSurvey, build_snapshot, get_checked, get_filled

from trapline_survey.decisions.store import PAGE, Author, Decision
from trapline_survey.review.outlook import Filters
from trapline_survey.review.session import Session

EDITS = {
    "label": ("lynx", "wolf"),
    "count": ("4", "5"),
    "other_labels": ("stoat", "otter"),
    "note": ("blurred", "dark"),
    "sex": ("m", "juvenile"),
    "checked_by": ("AB", "CD"),
    "datetime": ("2024-05-06 08:00:00", "2024-05-06 09:00:00"),
    "shows_person": ("yes", "no"),
}


@pytest.fixture(scope="module")
def snapshot(stored_run):
    return build_snapshot(stored_run.with_name("survey"))


@pytest.fixture
def survey(snapshot, tmp_path):
    survey = EditedSurvey(tmp_path / "survey", snapshot)
    survey.open_log().add(Author(PAGE + "tab", "GH"), [Decision(n, {"fox": 2}) for n in range(3)])
    survey.rewrite_tables()
    survey.apply_edits(sex={0: "f"})
    return survey


@pytest.mark.parametrize("column", [*EDITS, "checked"])
def test_reverted_cell_restores_the_written_state(survey, caplog, column):
    expected = survey.read_table()
    values = dict.fromkeys((0, 9), EDITS[column][0]) if column in EDITS else {0: "no", 9: "TRUE"}
    survey.edit_cells(**{column: values})
    survey.open_log()
    survey.save_table(expected)
    columns = [*EDITS, "checked", "checked_at"]
    assert survey.rewrite_tables()[columns].equals(expected[columns])
    assert "the edits taken earlier are reverted" in caplog.text


def test_second_edit_replaces_the_first(survey):
    for index in (0, 1):
        survey.edit_cells(**{name: {0: values[index]} for name, values in EDITS.items()})
        survey.open_log()
    assert survey.rewrite_tables().loc[0, list(EDITS)].tolist() == [v[1] for v in EDITS.values()]


def test_identical_bytes_revert_and_repeat_an_edit(survey):
    original = survey.table_path.read_bytes()
    survey.edit_cells(label={9: "lynx"})
    edited = survey.table_path.read_bytes()
    for contents, expected in ((edited, {"lynx": None}), (original, {})) * 2:
        survey.table_path.write_bytes(contents)
        assert survey.open_log().decided.of(10).labels == expected


def test_revert_keeps_other_edits_and_later_decisions(snapshot, tmp_path):
    survey = EditedSurvey(tmp_path / "survey", snapshot)
    survey.edit_cells(label={3: "lynx", 6: "lynx", 9: "lynx", 11: "empty"}, sex={3: "m", 6: "m"})
    survey.open_log().add(Author(PAGE + "tab"), [Decision(n, {"stoat": None}) for n in (3, 4, 5)])
    survey.edit_cells(label={3: "empty", 11: "hare"}, sex={3: "f"})
    table = survey.rewrite_tables()
    assert table["label"][3:].tolist() == [*["stoat"] * 3, "lynx", "lynx", "empty", *["lynx"] * 3]
    assert get_filled(table["sex"]) == {3: "f", 6: "m"}


@pytest.mark.parametrize("deleted", [{"index": [9]}, {"columns": ["label", "sex"]}])
def test_deleting_an_edited_cell_reverts_nothing(survey, caplog, deleted):
    survey.edit_cells(label={9: "lynx"}, sex={9: "m"})
    survey.open_log()
    survey.save_table(survey.read_table().drop(**deleted))
    table = survey.rewrite_tables()
    assert (get_checked(table)[10], table["sex"][9]) == ("lynx", "m")
    assert "no longer shows the edits" in caplog.text


@pytest.mark.parametrize("is_old_copy", [False, True])
def test_revert_in_a_table_that_is_not_the_baseline(survey, is_old_copy):
    table = survey.read_table()
    if is_old_copy:
        survey.apply_edits(note={3: "wet"})
        survey.save_table(table)
    else:
        shutil.rmtree(survey.directory / ".written")
    survey.edit_cells(label={6: "lynx", 9: "lynx"}, sex={0: "m"})
    survey.open_log()
    survey.edit_cells(label={6: table["label"][6], 9: "wolf"}, sex={0: "f"})
    actual = survey.rewrite_tables()
    assert get_checked(actual) == get_checked(table) | dict.fromkeys((9, 10, 11), "wolf")
    assert actual["sex"].equals(table["sex"])


def test_old_copy_reverts_nothing(survey):
    old_table = survey.read_table()
    survey.apply_edits(label={3: "wolf"})
    survey.edit_cells(label={9: "lynx"})
    survey.open_log()
    survey.save_table(old_table)
    assert survey.rewrite_tables()["label"][[3, 9]].tolist() == ["wolf", "lynx"]


@pytest.mark.parametrize("is_log_lost", [False, True])
def test_heading_with_other_case_or_punctuation_is_the_same_column(survey, is_log_lost):
    table = survey.apply_edits(**{"tag number": {1: "7", 2: "8"}})
    table.loc[0, "sex"], table.loc[1, "tag number"] = "m", ""
    survey.save_table(table.rename(columns={"sex": "Sex", "tag number": "tag.number"}))
    if is_log_lost:
        survey.log_path.unlink()
    actual = survey.rewrite_tables()
    assert actual.columns.equals(table.columns)
    assert (get_filled(actual["sex"]), get_filled(actual["tag number"])) == ({0: "m"}, {2: "8"})


def test_review_page_uses_corrected_times(survey):
    session = Session(survey.directory, str)
    for day in ("2024-07-01", "2024-07-02"):
        survey.apply_edits(datetime={9: f"{day} 10:00:00"})
        for outlook in (session.outlook(), Session(survey.directory, str).outlook()):
            assert outlook.describe(3)["photos"][0]["time"] == f"{day} 10:00:00"
            assert outlook.find(Filters(first_day=day), [], 9) == [3]
            assert outlook.find(Filters(last_day="2024-06-01", camera="007"), [], 9) == [2]


def test_imported_heading_with_other_case_is_the_same_column(cli, survey, snapshot, tmp_path):
    other = EditedSurvey(tmp_path / "other", snapshot)
    other.apply_edits(Sex={0: "m", 4: "m"})
    cli("import-labels", survey.directory, other.table_path)
    table = survey.read_table()
    assert "Sex" not in table and get_filled(table["sex"]) == {0: "f", 4: "m"}
