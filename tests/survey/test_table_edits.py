import shutil
import tempfile
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from tests.helpers import read
from tests.survey.edited_survey import EditedSurvey, build_snapshot, get_checked, get_filled

from trapline_schema.errors import TraplineError
from trapline_survey.decisions.reformatting import is_reformatted
from trapline_survey.decisions.store import PAGE, Author, Decision


@pytest.fixture(scope="module")
def snapshot(stored_run):
    return build_snapshot(stored_run.with_name("survey"))


@pytest.fixture
def survey(snapshot, tmp_path):
    return EditedSurvey(tmp_path / "survey", snapshot)


def assert_refused(survey, message):
    contents = survey.table_path.read_bytes(), survey.log_path.read_bytes()
    with pytest.raises(TraplineError, match=message):
        survey.rewrite_tables()
    assert (survey.table_path.read_bytes(), survey.log_path.read_bytes()) == contents


def test_added_columns_are_written_back_and_survive_relabelling(survey):
    columns = {
        "sex": {0: "f", 4: "m"},
        "Sex": {0: "F"},
        "Tag Nr.": {1: "007", 2: "985121012345678901"},
        "°C, air": {0: "-5.5"},
        "age": {3: "1-2", 5: 'old, "grey"\nmuzzle'},
        "unused": {},
    }
    table = survey.apply_edits(**columns, total={0: "=A2+1"})
    assert not get_checked(table)
    survey.apply_edits(label={0: "lynx"})
    annotation_log = survey.open_log()
    annotation_log.add(Author(PAGE + "tab"), [Decision(4, {"stoat": None})])
    table = survey.rewrite_tables()
    assert {name: get_filled(table[name]) for name in columns} == columns
    assert get_filled(table["total"]) == {0: "'=A2+1"}
    survey.save_table(table.drop(columns=["sex", "unused"]))
    table = survey.rewrite_tables()
    assert get_filled(table["sex"]) == columns["sex"] and "unused" not in table
    assert get_filled(survey.apply_edits(sex={0: "", 4: "f"})["sex"]) == {4: "f"}


def test_column_without_a_heading_is_kept(survey):
    table = survey.read_table()
    table.insert(1, "", ["collar", *[""] * 11])
    survey.save_table(table)
    assert get_filled(survey.rewrite_tables()["column_2"]) == {0: "collar"}


def test_checked_by_is_kept_until_another_person_decides(survey):
    table = survey.apply_edits(label={0: "lynx"}, checked_by={0: "AB", 9: "CD"})
    assert get_filled(table["checked_by"]) == {0: "AB", 1: "AB", 2: "AB", 9: "CD"}
    table = survey.apply_edits(checked_by={1: "", 2: "EF"}, note={0: "blurred"})
    assert get_filled(table["checked_by"]) == {0: "AB", 2: "EF", 9: "CD"}
    survey.open_log().add(Author(PAGE + "tab", "GH"), [Decision(2, {"fox": None})])
    assert survey.rewrite_tables()["checked_by"][2] == "GH"


def test_editing_a_note_keeps_the_author_of_the_label(survey):
    survey.open_log().add(Author(PAGE + "tab", "GH"), [Decision(0, {"fox": None})])
    survey.rewrite_tables()
    assert survey.apply_edits(note={0: "blurred"}).loc[0, ["checked_by", "note"]].tolist() == [
        "GH",
        "blurred",
    ]


def test_corrected_time_changes_events_and_effort(survey):
    assert read(survey.directory / "events.csv")["label"].tolist().count("hare") == 2
    table = survey.apply_edits(
        datetime={row: f"2024-05-08 08:10:0{row - 9}" for row in (9, 10, 11)}
    )
    assert table["time_from"][8:10].tolist() == ["EXIF", "edit"] and not get_checked(table)
    assert read(survey.directory / "events.csv")["label"].tolist().count("hare") == 1
    deployments = read(survey.directory / "deployments.csv").to_csv()
    assert "2024-05-08" in deployments and "2024-05-09 09:30" not in deployments
    assert survey.apply_edits(datetime={9: ""})["datetime"][9] == "2024-05-09 09:30:20"


def format_serial(times, digit_count):
    return ((times - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)).round(digit_count)


TIME_FORMATS = (
    *("%d/%m/%Y %H:%M", "%-m/%-d/%y %-H:%M", "%m/%d/%Y %I:%M:%S %p", "%d.%m.%y %H:%M"),
    *("%Y/%m/%d %H:%M", "%Y-%m-%dT%H:%M:%S", "%d-%b-%y %H:%M", 8, 5),
)


def format_times(times, time_format):
    times = pd.to_datetime(times)
    if isinstance(time_format, int):
        return format_serial(times, time_format).astype(str)
    return times.dt.strftime(time_format)


@pytest.mark.parametrize("time_format", [*TIME_FORMATS, "%d/%m/%Y", "%Y-%m-%dT%H:%M:%SZ", 2])
def test_reformatted_times_are_no_edit(survey, time_format):
    expected = survey.read_table()
    survey.save_table(expected.assign(datetime=format_times(expected["datetime"], time_format)))
    assert survey.rewrite_tables().equals(expected) and not survey.open_log().decided.last_action_id


@pytest.mark.parametrize("time_format", TIME_FORMATS)
def test_edit_in_a_reformatted_column_is_read_in_its_format(survey, time_format):
    table = survey.read_table()
    table.loc[0, "datetime"] = "2024-06-05 19:07:00"
    survey.save_table(table.assign(datetime=format_times(table["datetime"], time_format)))
    assert survey.rewrite_tables()["datetime"].equals(table["datetime"])


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("datetime", "03/04/2024 10:00", "row 2: datetime '03/04/2024 10:00' is ambiguous"),
        ("datetime", "2024-03-04", "has no time of day"),
        ("datetime", "2024-02-30 10:00", "is not a date and time"),
        ("datetime", "2024-03-04 10:00+02:00", "is not a date and time"),
        ("datetime", "", "not cleared"),
        ("station", "ridge", "station cannot be edited. It was 'north', and is 'ridge'"),
        ("camera", "North", "camera cannot be edited"),
        ("status", "bad", "status cannot be edited"),
        ("seq_id", "mine", "seq_id cannot be edited"),
        ("duplicate_of", "north/1.jpg", "duplicate_of cannot be edited"),
        ("file_name", "north/new.jpg", "file_name cannot be edited"),
        ("file_name", "north/1.jpg", "file_name 'north/1.jpg' is in an earlier row"),
        ("revision", "2", "revision cannot be edited"),
        ("shows_person", "perhaps", "shows_person should be yes or no"),
    ],
)
def test_invalid_edit_is_refused_by_name_and_loses_nothing(survey, column, value, message):
    survey.edit_cells(**{column: {0: value}}, label={9: "lynx"}, sex={9: "f"})
    assert_refused(survey, message)


def test_sorting_one_column_alone_is_refused(survey):
    table = survey.read_table()
    survey.save_table(table.assign(file_name=table["file_name"][::-1].to_numpy()))
    assert_refused(survey, "only some columns were sorted")


@pytest.mark.parametrize(
    ("column", "value"),
    [
        *[("confidence", "0.01"), ("needs_review", "TRUE"), ("reason", "mine")],
        *[("event_id", "1"), ("model_label", "lynx"), ("checked_at", "today")],
        *[("review_order", "99"), ("time_from", "me"), ("count_from", "me")],
    ],
)
def test_edit_to_a_result_column_is_named(survey, caplog, column, value):
    value = "FALSE" if survey.read_table()[column][0] == "True" else value
    assert not get_checked(survey.apply_edits(**{column: {0: value}}))
    assert f"{column} is computed, so its edits are not taken for 'north/0.jpg'" in caplog.text


def test_deleted_rows_are_named_and_written_again(survey, caplog):
    expected = survey.apply_edits(label={0: "lynx"})
    survey.save_table(expected[3:])
    assert (
        survey.rewrite_tables().equals(expected)
        and "lacks the rows of 'north/0.jpg'" in caplog.text
    )


def test_saving_in_a_spreadsheet_changes_nothing(survey, caplog):
    fields = {"tag": {0: "007", 1: "985121012345678901", 2: "1.50"}, "age": {0: "1-2", 1: "true"}}
    expected = survey.apply_edits(label={0: "1-2", 9: "fox (2) + hare"}, note={3: "0.50"}, **fields)
    log = survey.log_path.read_bytes()
    table = expected.replace(
        {"007": "7", "985121012345678901": "9,85121E+17", "1.50": "1,5", "0.50": "0,5"}
        | {"1-2": "02-Jan", "True": "WAHR", "true": "WAHR", "False": "FALSCH"}
    )
    table["confidence"] = table["confidence"].astype(float).map("{:.0%}".format)
    table["datetime"] = format_times(table["datetime"], "%d.%m.%Y %H:%M")
    survey.save_table(table.sort_values("label").iloc[:, ::-1], sep=";", index=True)
    caplog.clear()
    assert survey.rewrite_tables()[expected.columns].equals(expected)
    assert survey.log_path.read_bytes() == log
    assert "WARNING" not in caplog.text


@pytest.mark.parametrize(
    ("written", "cell", "expected"),
    [
        *[("007", "7", True), ("7", "007", False), ("2.4", "2", False), ("5%", "0.05", True)],
        *[("1-2", "1/2/2027", True), ("1-2", "2-1", False), ("1-2", "03-Jan", False)],
        *[("2024-05-06", "6/5/24", True), ("2024-05-06", "2024-06-05", False)],
        *[("7:06", "07:06:00", True), ("7:06", "7:07", False), ("f", "F", False)],
        *[
            ("MAR1", "01-Mar", True),
            ("100", "200", False),
            ("marten 1", "marmot 1", False),
            ("1234", "1-234", False),
        ],
    ],
)
def test_is_reformatted(written, cell, expected):
    assert is_reformatted(written, cell) == expected


@pytest.mark.parametrize("has_baseline", [True, False])
def test_deleting_any_column_changes_nothing(survey, has_baseline):
    expected = survey.apply_edits(
        label={0: "fox (2) + hare (3)"}, note={1: "blurred"}, sex={2: "f"}, checked_by={0: "AB"},
        datetime={3: "2024-05-07 19:00:09"}, shows_person={4: "yes"},
    )  # fmt: skip
    log = survey.log_path.read_bytes()
    for name in expected.columns.drop(["file_name"] + ["label", "revision"] * (not has_baseline)):
        survey.save_table(expected.drop(columns=name))
        if not has_baseline:
            shutil.rmtree(survey.directory / ".written")
        survey.open_log()
        assert survey.log_path.read_bytes() == log, name


def test_edit_without_other_labels_keeps_the_second_species(survey):
    table = survey.apply_edits(label={0: "fox + hare (3)"}).drop(columns="other_labels")
    table.loc[0, "label"] = "lynx"
    survey.save_table(table)
    table = survey.rewrite_tables()
    assert table.loc[2, ["label", "other_labels"]].tolist() == ["lynx", "hare (3)"]
    assert not get_filled(survey.apply_edits(other_labels={0: ""})["other_labels"])


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({2: "empty"}, {2: "empty"}),
        ({3: "fox", 4: "fox"}, {3: "fox", 4: "fox", 5: "empty"}),
        ({6: "fox", 7: "fox"}, {6: "fox", 7: "fox", 8: "empty"}),
        ({6: "fox"}, {6: "fox", 7: "fox", 8: "empty"}),
        ({9: "fox", 10: "fox", 11: "empty"}, {9: "fox", 10: "fox", 11: "empty"}),
        ({9: "fox", 10: "fox"}, {9: "fox", 10: "fox"}),
        ({9: "fox"}, {9: "fox", 10: "fox", 11: "fox"}),
        ({3: "fox"}, {3: "fox", 4: "fox", 5: "fox"}),
        ({6: "empty", 7: "empty"}, {6: "empty", 7: "empty", 8: "empty"}),
    ],
)
def test_label_edits_within_a_sequence(survey, edits, expected):
    expected_labels = survey.read_table()["label"].to_dict() | expected
    table = survey.apply_edits(label=edits)
    assert get_checked(table) == expected
    rows = range(min(edits) // 3 * 3, min(edits) // 3 * 3 + 3)
    assert [table["label"][row] for row in rows] == [expected_labels[row] for row in rows]


def test_clearing_a_count_removes_it(survey):
    assert survey.apply_edits(count={0: "4"})["count"][:3].eq("4").all()
    table = survey.apply_edits(count={1: ""})
    assert table["count"][:3].eq("1").all() and get_checked(table) == dict.fromkeys(range(3), "fox")


def test_second_species_beside_empty_is_refused(survey):
    survey.edit_cells(other_labels={3: "hare"})
    assert_refused(survey, "row 5: other_labels is filled in")


def test_emptying_one_image_of_a_checked_sequence(survey):
    survey.apply_edits(checked={0: "TRUE"})
    assert get_checked(survey.apply_edits(label={2: "empty"})) == {0: "fox", 1: "fox", 2: "empty"}


@pytest.mark.parametrize(
    "columns",
    [["label"], ["label", "checked"], ["label", "count"], ["label", "model_label"], ["note"]],
)
def test_cut_table_never_checks_suggestions(cli, survey, tmp_path, columns):
    earlier = survey.read_table()
    (path := tmp_path / "model.csv").write_text("file,label,score\nnorth/0.jpg,wolf,0.99\n")
    cli("import-labels", survey.directory, path)
    later = survey.read_table()
    assert later["label"][0] == "wolf"
    for table in (later, earlier):
        survey.save_table(table[["file_name", *columns]])
        assert not get_checked(survey.rewrite_tables())
    later.loc[9, "label"] = "lynx"
    survey.save_table(later[["file_name", "label"]])
    assert get_checked(survey.rewrite_tables()) == dict.fromkeys((9, 10, 11), "lynx")


def test_cut_table_without_a_baseline_is_refused(survey):
    survey.save_table(survey.apply_edits(label={0: "lynx"})[["file_name", "label"]])
    shutil.rmtree(survey.directory / ".written")
    assert_refused(survey, "has lost its columns 'revision' and 'model_label'")


def test_old_table_does_not_undo_a_newer_field(survey, caplog):
    survey.edit_cells(sex={0: "f"})
    old_table = survey.read_table()
    survey.rewrite_tables()
    survey.apply_edits(sex={0: ""})
    old_table.loc[0, ["note", "label"]] = "blurred", "lynx"
    survey.save_table(old_table)
    table = survey.rewrite_tables()
    assert table.loc[0, ["sex", "note", "label"]].tolist() == ["", "blurred", "lynx"]
    assert "is older than the decisions about 'north/0.jpg'" in caplog.text


def test_second_edit_replaces_the_first_before_the_table_is_written(survey):
    for label, sex in (("lynx", "m"), ("wolf", "f")):
        survey.edit_cells(label={0: label, 9: label}, sex={0: sex}, note={0: sex})
        annotation_log = survey.open_log()
        annotation_log.add(Author(PAGE + "tab"), [Decision(9, {"stoat": None})] * (label == "lynx"))
    table = survey.rewrite_tables()
    assert table.loc[0, ["label", "sex", "note"]].tolist() == ["wolf", "f", "f"]
    assert table["label"][9] == "stoat"


def test_initials_mark_imported_rows_as_verified(cli, survey, tmp_path):
    rows = (
        "north/0.jpg,lynx,JD",
        "north/3.jpg,lynx,",
        "007/6.jpg,lynx,j.r.d.",
        "007/9.jpg,lynx,no",
    )
    (path := tmp_path / "labels.csv").write_text("\n".join(["File,Species,Verified", *rows]))
    cli("import-labels", survey.directory, path)
    assert get_checked(survey.read_table()) == dict.fromkeys((0, 1, 2, 6, 7, 8), "lynx")
    path.write_text("File,Species,Verified\nnorth/3.jpg,lynx,TBD")
    assert "not 'TBD'" in cli("import-labels", survey.directory, path, fails=True).stderr


STEPS = st.one_of(
    st.tuples(
        st.just("label"), st.integers(0, 3), st.sampled_from(["lynx", "stoat", "empty", None])
    ),
    st.tuples(
        st.sampled_from(["note", "sex"]), st.integers(0, 11), st.sampled_from(["", "a", "b"])
    ),
    st.tuples(st.sampled_from(["old_table", "old_log"]), st.integers(0, 9), st.none()),
)


@settings(
    max_examples=10,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(
    st.lists(
        st.tuples(STEPS, st.sampled_from(["count", "other_labels", "checked_by"])),
        min_size=3,
        max_size=7,
    )
)
def test_random_edits_and_restores_match_a_dictionary(snapshot, steps):
    with tempfile.TemporaryDirectory() as directory:
        survey = EditedSurvey(Path(directory) / "survey", snapshot)
        expected, tables, logs = {"label": {}, "note": {}, "sex": {}}, [], [b""]
        for (kind, index, value), deleted_column in steps:
            table = survey.read_table().reindex(
                columns=survey.read_table().columns.union(["sex"]), fill_value=""
            )
            tables.append(table.copy())
            logs.append(survey.log_path.read_bytes())
            if kind == "old_log":
                survey.log_path.write_bytes(logs[index % len(logs)])
            elif kind == "old_table":
                table = tables[index % len(tables)]
            elif kind == "label":
                rows = range(3 * index, 3 * index + 3)
                table.loc[rows, "checked"] = str(value is not None)
                table.loc[rows, "label"] = value or table["label"]
                expected[kind] |= dict.fromkeys(rows, value)
            else:
                table.loc[index, kind] = expected[kind][index] = value
            survey.save_table(table.drop(columns=deleted_column).sort_values("revision"))
            table = survey.rewrite_tables()
            actual = {name: get_filled(table[name]) for name in ("note", "sex")}
            assert actual | {"label": get_checked(table)} == {
                name: {row: value for row, value in values.items() if value}
                for name, values in expected.items()
            }
