import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pandas as pd
import pytest
from tests.survey.edited_survey import EditedSurvey, build_snapshot, get_checked, get_filled

from trapline_schema.errors import TraplineError
from trapline_survey.decisions import store
from trapline_survey.decisions.store import PAGE, Author, Decision, FieldEdit, Store
from trapline_survey.folder import SNAPSHOT
from trapline_survey.snapshot import write_snapshot

TAB = Author(PAGE + "tab", "AB")
DECISION_COLUMNS = [
    "file_name",
    "label",
    "other_labels",
    "count",
    "note",
    "checked_by",
    "checked_at",
]


@pytest.fixture(scope="module")
def snapshot(stored_run):
    return build_snapshot(stored_run.with_name("survey"))


@pytest.fixture
def survey(snapshot, tmp_path):
    return EditedSurvey(tmp_path / "survey", snapshot)


@pytest.fixture
def released(stored_run, tmp_path):
    """A reviewed survey of format version 2."""
    return EditedSurvey(shutil.copytree(stored_run.with_name("reviewed-survey"), tmp_path / "old"))


def add_decisions(survey, rows, labels):
    annotation_log = survey.open_log()
    annotation_log.add(TAB, [Decision(row, labels) for row in rows])
    return annotation_log.decided.last_action_id


def annotate_after_backup(survey):
    """Make every kind of decision, and return the log from before most of them."""
    undone_action = add_decisions(survey, (3, 4, 5), {"stoat": None})
    add_decisions(survey, (9, 10, 11), {"hare": None})
    survey.rewrite_tables()
    survey.apply_edits(sex={6: "m", 7: "m"})
    backup = survey.log_path.read_bytes()
    survey.apply_edits(
        label={0: "lynx (2) + a/b (3)", 1: "lynx", 2: "empty"}, checked={9: "FALSE"},
        note={0: "=collar", 8: "fog"}, sex={6: "", 7: "007"}, checked_by={1: "CD"},
        datetime={8: "2024-05-08 08:00:09"}, shows_person={5: "no"},
    )  # fmt: skip
    add_decisions(survey, (6, 7, 8), {"marten": 4})
    log = Store(survey.log_path)
    log.undo(undone_action)
    log.rename(TAB, "hare", "rabbit")
    log.rename(TAB, "marten", "hare")
    survey.rewrite_tables()
    return backup


def describe_decisions(survey):
    decided = survey.open_log().decided
    fields = {name: values.sort_index().to_dict() for name, values in decided.fields.items()}
    return [decided.of(row) for row in range(12)], fields, decided.renames


@pytest.mark.parametrize(
    ("loss", "has_markers"),
    [
        ("missing", False),
        ("zero bytes", True),
        ("empty", True),
        ("restored", True),
        ("restored", False),
    ],
)
def test_lost_log_is_recovered_whole(survey, loss, has_markers):
    backup = annotate_after_backup(survey)
    expected_table, expected = survey.read_table(), describe_decisions(survey)
    assert get_checked(expected_table) == {
        0: "lynx",
        1: "lynx",
        2: "empty",
        6: "hare",
        7: "hare",
        8: "hare",
    }
    assert [rename.new for rename in expected[2]] == ["rabbit", "hare"]
    survey.log_path.unlink()
    if loss == "empty":
        Store(survey.log_path)
    elif loss != "missing":
        survey.log_path.write_bytes(backup if loss == "restored" else b"")
    if not has_markers:
        shutil.rmtree(survey.directory / ".written")
    columns = [*DECISION_COLUMNS, "checked", "count_from", "datetime", "sex", "shows_person"]
    assert survey.rewrite_tables()[columns].equals(expected_table[columns])
    assert describe_decisions(survey) == expected


def test_recovery_includes_what_a_pending_edit_removed(survey):
    survey.apply_edits(label={0: "lynx + hare", 9: "stoat"}, tag={0: "007", 9: "12"})
    table = survey.read_table().drop(columns="other_labels").replace("007", "7")[:9]
    table.loc[1, "count"] = "5"
    survey.save_table(table)
    survey.log_path.unlink()
    table = survey.rewrite_tables()
    assert table.loc[0, ["label", "count", "other_labels", "tag"]].tolist() == [
        "lynx",
        "5",
        "hare",
        "007",
    ]
    assert table.loc[9, ["label", "checked", "tag"]].tolist() == ["stoat", "True", "12"]


def test_recovered_actions_yield_to_later_ones(survey):
    add_decisions(survey, (0, 1, 2), {"lynx": None})
    backup = survey.log_path.read_bytes()
    survey.rewrite_tables()
    oldest = survey.apply_edits(label={3: "stoat"}, sex={3: "m", 9: "m"})
    newest = survey.apply_edits(
        label={0: "wolf", 9: "wolf"}, checked={3: "FALSE"}, sex={3: "", 9: "f"}
    )
    survey.table_path.unlink()
    survey.log_path.write_bytes(backup)
    add_decisions(survey, (9, 10, 11), {"badger": None})
    survey.rewrite_tables()
    for table in (newest, oldest):
        survey.save_table(table)
        table = survey.rewrite_tables()
        assert get_checked(table) == dict.fromkeys((0, 1, 2), "wolf") | dict.fromkeys(
            (9, 10, 11), "badger"
        )
        assert get_filled(table["sex"]) == {9: "f"}


def test_undo_returns_to_the_recovered_state_and_stops(survey):
    add_decisions(survey, (0, 1, 2), {"lynx": None})
    backup = survey.log_path.read_bytes()
    add_decisions(survey, (0, 1, 2), {"wolf": None})
    survey.rewrite_tables()
    survey.log_path.write_bytes(backup)
    annotation_log = survey.open_log()
    annotation_log.add(TAB, [Decision(0, {"badger": None})], [FieldEdit(0, "sex", "f")])
    annotation_log.store.undo(annotation_log.store.last_action(TAB.place, 0))
    table = survey.rewrite_tables()
    assert get_checked(table) == dict.fromkeys((0, 1, 2), "wolf") and "sex" not in table
    assert annotation_log.store.last_action(TAB.place, annotation_log.store.count_actions()) is None


def test_table_is_kept_if_its_images_are_absent(survey, snapshot, caplog):
    survey.apply_edits(label={0: "lynx"})
    contents = survey.table_path.read_bytes()
    photos = snapshot.photos.assign(
        file_name="x" + snapshot.photos["file_name"], picture=range(1, 13)
    )
    write_snapshot(survey.directory / SNAPSHOT, replace(snapshot, photos=photos))
    survey.log_path.unlink()
    survey.rewrite_tables()
    assert (survey.directory / "images.edited-2.csv").read_bytes() == contents
    assert "kept as images.edited-2.csv" in caplog.text


@pytest.mark.parametrize("source", ["table_path", "log_path"])
def test_colleagues_decisions_are_imported_with_their_fields(
    cli, survey, snapshot, tmp_path, source
):
    colleague = EditedSurvey(tmp_path / "colleague", snapshot)
    annotate_after_backup(colleague)
    survey.apply_edits(label={6: "wolf"}, sex={7: "f"})
    path, expected = getattr(colleague, source), colleague.read_table()
    contents = path.read_bytes()
    for _ in range(2):
        result = cli("import-labels", survey.directory, path)
        table = survey.read_table()
        assert table[DECISION_COLUMNS][:3].equals(expected[DECISION_COLUMNS][:3])
        assert table.loc[7, ["label", "sex"]].tolist() == ["wolf", "f"]
        assert table["datetime"].equals(expected["datetime"]) and table["shows_person"][5] == "no"
        assert "another sex for '007/7.jpg'" in result.stderr
    assert path.read_bytes() == contents


def test_colleagues_pending_edits_are_imported(cli, survey, snapshot, tmp_path):
    colleague = EditedSurvey(tmp_path / "colleague", snapshot)
    colleague.edit_cells(label={0: "lynx"}, checked_by={0: "CD"}, age={4: "adult"})
    cli("import-labels", survey.directory, colleague.table_path)
    table = survey.read_table()
    assert get_checked(table, "checked_by") == dict.fromkeys((0, 1, 2), "CD")
    assert get_filled(table["age"]) == {4: "adult"}


def get_decision_cells(table):
    return table[DECISION_COLUMNS][table["checked"].eq("True")]


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


def test_released_table_with_pending_edits_is_taken_in(released):
    expected = released.read_table()
    assert expected["revision"].str.startswith("r").all()
    table = expected.drop(columns="other_labels").assign(sex="")
    table["datetime"] = pd.to_datetime(table["datetime"]).dt.strftime("%d/%m/%Y %H:%M")
    table.loc[0, ["sex", "checked_by", "datetime"]] = "f", "CD", "02/06/2020 21:16"
    table.loc[18, "label"] = "lynx"
    released.save_table(table)
    actual = released.rewrite_tables()
    assert get_checked(actual) == get_checked(expected) | dict.fromkeys((18, 19, 20), "lynx")
    assert actual.loc[0, ["sex", "checked_by", "datetime"]].tolist() == [
        "f",
        "CD",
        "2020-06-02 21:16:00",
    ]
    assert actual["datetime"][1:].equals(expected["datetime"][1:])
    assert get_decision_cells(actual[1:18]).equals(get_decision_cells(expected[1:18]))


@pytest.mark.parametrize("loss", ["missing", "restored", "reused id"])
def test_released_table_recovers_a_lost_log(released, loss):
    expected = get_decision_cells(released.read_table())
    run_sql(
        released.log_path,
        "DELETE FROM decisions WHERE action > 1; DELETE FROM actions WHERE id > 1",
    )
    if loss == "missing":
        released.log_path.unlink()
    elif loss == "reused id":
        run_sql(
            released.log_path,
            "UPDATE actions SET made_at = '2020-01-01T00:00:00+00:00';"
            "INSERT INTO actions VALUES (2, '2020-01-02T00:00:00+00:00', 'AB', 'page/tab', NULL)",
        )
    assert get_decision_cells(released.rewrite_tables()).equals(expected)
    assert released.open_log().decided.of(12).one_photo


def test_failed_schema_migration_leaves_the_log_unchanged(released, monkeypatch):
    contents = released.log_path.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(store, "_MIGRATIONS", ((), (*store._MIGRATIONS[1], "SELECT missing_column")))
        with pytest.raises(TraplineError, match="missing_column"):
            Store(released.log_path)
    assert released.log_path.read_bytes() == contents
    expected = get_decision_cells(released.read_table())
    released.table_path.unlink()
    assert get_decision_cells(released.rewrite_tables()).equals(expected)
    run_sql(released.log_path, f"PRAGMA user_version = {store.FORMAT_VERSION + 1}")
    with pytest.raises(TraplineError, match="newer trapline"):
        Store(released.log_path)
