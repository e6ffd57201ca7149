"""What a release stored opens today with the same labels, and today's code stores the same keys.

The fixtures were made by the releases' own code: see released/README.md.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from tests.helpers import read, run_main
from tests.stored_work import FORMAT_VERSIONS, extract_fixture, list_stored_keys, read_index
from tests.tiny import BACKBONE

import trapline
from trapline.data.frames import Box
from trapline_harness.survey_outputs import rewrite_outputs
from trapline_train.backbones import siglip
from trapline_train.names import captions
from trapline_train.storage import saved_results, stored_models

RUNS = ["default", "fast", "voting", "on-top", "seasons"]
ZIPS = ["default.zip", "int8.zip", "both.zip"]
FORMAT_2_RUNS = ["zero-shot", "names-only", "fine-tuned-head"]
latest_format_only = pytest.mark.parametrize("format_version", FORMAT_VERSIONS[-1:])


def parametrize_by_format(names, only_1=(), only_2=()):
    cases = [(1, name) for name in (*names, *only_1)] + [(2, name) for name in (*names, *only_2)]
    return pytest.mark.parametrize(("format_version", "name"), cases)


@pytest.fixture(params=FORMAT_VERSIONS)
def format_version(request):
    return request.param


@pytest.fixture
def stored(format_version, tmp_path, monkeypatch):
    """A copy of the fixture, as the working directory: its commands have relative paths."""
    monkeypatch.chdir(directory := extract_fixture(format_version, tmp_path / "stored"))
    return directory


@pytest.fixture
def repeat_command(cli, stored):
    return lambda output, *options: cli(*read_index(stored)["commands"][output], *options)


def get_labels(table):
    return table.set_index("file_name")["label"].fillna("").to_dict()


def assert_same_labels(model, name, images="data", labels="labels", compare_confidence=True):
    expected, actual = read(f"{labels}/{name}.csv"), trapline.predict(model, images)
    assert get_labels(actual) == get_labels(expected)
    if compare_confidence:
        assert actual["confidence"].tolist() == pytest.approx(
            expected["confidence"], abs=0.02, nan_ok=True
        )


@parametrize_by_format(
    [*RUNS, "custom-layers", "seasons/checkpoints/01-S1", *ZIPS],
    only_1=["screening.zip"],
    only_2=[*FORMAT_2_RUNS, "zero-shot.zip"],
)
def test_model_predicts_the_same_labels(stored, format_version, name):
    # Format 1's int8 form was OpenVINO's, so that zip now predicts as the run it was packed from.
    expected = "voting" if (format_version, name) == (1, "int8.zip") else Path(name).name
    # Format 1's `fast` skipped frames that are now classified.
    assert_same_labels(name, expected, compare_confidence=(format_version, name) != (1, "fast"))


@latest_format_only
@pytest.mark.parametrize("name", ["fast", "zero-shot", "names-only"])
def test_stored_detector_gives_the_same_labels_without_detections(stored, name):
    assert_same_labels(name, name, "data/S3", "labels-without-detections")


def test_keras_loads_custom_layers_by_their_stored_names(stored, monkeypatch):
    Path("custom-layers/network.tflite").unlink(missing_ok=True)
    monkeypatch.setattr(stored_models, "has_litert_forms", lambda _: True)  # Skips the conversion.
    assert_same_labels("custom-layers", "custom-layers")


def test_head_is_fitted_on_the_stored_layer_named_trunk(repeat_command):
    shutil.rmtree("on-top")
    repeat_command("on-top")
    expected, actual = read("labels/on-top.csv"), trapline.predict("on-top", "data")
    assert actual["label"].fillna("").eq(expected["label"].fillna("")).mean() > 0.9


@parametrize_by_format(["default", "fast", "voting"], only_2=["zero-shot"])
def test_run_packs_again(cli, stored, format_version, name):
    cli("pack", name, "--out=a.zip", "--precision=float32")
    assert_same_labels("a.zip", name, compare_confidence=(format_version, name) != (1, "fast"))


def test_zip_still_runs_and_holdout_scores_it(cli, stored, tmp_path):
    result = run_main(stored / "default.zip", stored / "holdout/data", tmp_path / "server")
    assert result.returncode == 0, result.stderr[-2000:]
    tables = (tmp_path / "server/submission.csv", "holdout/test_labels.csv")
    options = ("--json", "--run=default.zip", "--report=report.html")
    actual = json.loads(cli("score", *tables, *options).stdout)
    expected = json.loads(Path("score.json").read_text())
    priors_loss = expected["priors"]["agg_log_loss"]
    assert actual["priors"]["agg_log_loss"] == pytest.approx(priors_loss, rel=1e-12)
    assert actual["agg_log_loss"] < priors_loss


def test_repeated_holdout_changes_no_table(repeat_command):
    def read_tables():
        return {path: path.read_bytes() for path in Path("holdout").rglob("*.csv")}

    expected = read_tables()
    repeat_command("holdout")
    assert read_tables() == expected


@parametrize_by_format(RUNS, only_2=FORMAT_2_RUNS)
def test_finished_run_is_not_trained_again(repeat_command, format_version, name):
    assert "already finished" in repeat_command(name).stderr
    if (format_version, name) == (1, "on-top"):  # With the upgrade step that format 2 required.
        assert "already finished" in repeat_command(name, "--set=backbone=dinov2-small").stderr


def test_unfinished_run_resumes(repeat_command):
    assert "Resuming after" in repeat_command("unfinished").stderr
    assert_same_labels("unfinished", "seasons")


def test_cross_validation_can_be_repeated(repeat_command):
    expected = read("cv/predictions.csv")
    repeat_command("cv")
    assert read("cv/predictions.csv")["seq_id"].equals(expected["seq_id"])


@parametrize_by_format(["default.zip"], only_2=["export", "submission.csv", "problems.csv"])
def test_released_output_is_replaced_by_the_command_that_made_it(repeat_command, name):
    assert repeat_command(name).exit_code == 0


@latest_format_only
def test_released_losses_and_report_are_replaced_by_score(cli, stored):
    expected = read("losses.csv")["loss"].tolist()
    outputs = ("--losses=losses.csv", "--report=report.html")
    cli("score", "submission.csv", "holdout/test_labels.csv", *outputs)
    assert read("losses.csv")["loss"].tolist() == pytest.approx(expected)


def restore_original_image_paths(stored, monkeypatch):
    """Format 1 keyed a survey's results by absolute path, so compute keys from the original."""
    original_root, compute_keys = read_index(stored)["root"], saved_results._sequence_keys

    def compute_original_keys(work, frames, offsets):
        paths = frames["path"].map(lambda path: path.replace(str(stored), original_root))
        return compute_keys(work, frames.assign(path=paths), offsets)

    monkeypatch.setattr(saved_results, "_sequence_keys", compute_original_keys)
    monkeypatch.setattr(
        saved_results, "locate", lambda path: Path(path.replace(original_root, str(stored)))
    )


def test_survey_reuses_its_saved_results(repeat_command, stored, monkeypatch):
    restore_original_image_paths(stored, monkeypatch)
    expected = read("survey/images.csv")
    assert f"{len(expected)} photos were done before, 0 are new" in repeat_command("survey").stderr
    actual = read("survey/images.csv")
    assert get_labels(actual) == get_labels(expected) and not actual["checked"].any()


def update_survey(cli, survey, model):
    if model:
        cli("predict", model, "data", "--out", survey)
    else:
        rewrite_outputs(Path(survey))


@pytest.mark.parametrize("model", ["default", "voting", None])
def test_survey_keeps_its_annotations(cli, stored, format_version, model):
    if format_version == 2:  # The annotations must come from decisions.sqlite alone.
        Path("reviewed-survey/images.csv").unlink()
    update_survey(cli, "reviewed-survey", model)
    expected, images = read("annotations.csv"), read("reviewed-survey/images.csv")
    actual = images.loc[images["checked"], expected.columns]
    assert actual.fillna("").to_numpy().tolist() == expected.fillna("").to_numpy().tolist()
    if format_version == 2:  # Imported from another model, as a suggestion.
        assert images["label"][6:9].eq("lynx").all()


@parametrize_by_format(["images.csv"], only_1=["images.edited-1.csv"])
@pytest.mark.parametrize("model", ["default", "voting", None])
def test_edits_to_a_survey_table_become_annotations(cli, stored, model, name):
    original = read("voting-survey/images.csv")
    rows = original[original["status"].eq("ok")].drop_duplicates("label")[:2]
    edited = original.copy()
    edited.loc[rows.index, "label"] = ["my own", rows["label"].iloc[0]]
    # `empty` applies to its own row only, so it is entered in each row of the sequence.
    edited.loc[edited["seq_id"].eq(rows["seq_id"].iloc[1]), "label"] = rows["label"].iloc[0]
    edited.to_csv(f"voting-survey/{name}", index=False, sep=";", decimal=",")
    update_survey(cli, "voting-survey", model)
    actual = read("voting-survey/images.csv").set_index("file_name")
    sequences = original[original["seq_id"].isin(rows["seq_id"]) & original["label"].notna()]
    assert set(actual.index[actual["checked"]]) == set(sequences["file_name"])
    assert actual["label"][rows["file_name"]].tolist() == edited["label"][rows.index].tolist()


@pytest.fixture
def tiny_siglip(monkeypatch):
    monkeypatch.setitem(siglip.BACKBONES, "siglip", BACKBONE)
    monkeypatch.setattr(captions, "download", lambda *_, **__: "")
    monkeypatch.setattr(captions, "_describe_names", lambda texts, _: np.eye(len(texts), 48))


@latest_format_only
@pytest.mark.parametrize(
    "name",
    ["zero-shot", "names-only", "seasons", "both.zip", "survey", "holdout", "cv", "export"],
)
def test_no_stored_key_is_renamed_or_removed(repeat_command, tiny_siglip, name):
    """Field names of dataclasses and named tuples are these keys. Adding a key is allowed."""
    # `holdout` no longer copies the user's detections, which a server would not have.
    Path("holdout/data/detections.json").unlink()
    expected = list_stored_keys(Path(name))
    Path(name).rename(f"released-{name}")
    repeat_command(name)
    assert expected
    assert expected - list_stored_keys(Path(name)) == set()


@latest_format_only
def test_no_stored_key_of_suggestions_changes(cli, stored):
    cli("import-labels", "survey", "speciesnet.json")
    surveys = ("survey", "reviewed-survey")
    actual, expected = (list_stored_keys(Path(name, "suggestions.parquet")) for name in surveys)
    assert actual == expected and "confidence" in expected


def test_box_repr_is_unchanged():
    """It is hashed into the identity of runs and holdouts, and into the keys of saved results."""
    expected = "Box(x=0.1, y=0.2, width=0.3, height=0.4, confidence=0.9, kind='animal')"
    assert repr(Box(0.1, 0.2, 0.3, 0.4, 0.9)) == expected
