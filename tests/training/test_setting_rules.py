"""Each recipe key and training option takes effect or is refused by name."""

import dataclasses
import json
import shutil
from dataclasses import replace
from pathlib import Path
from typing import get_args, get_type_hints

import numpy as np
import pandas as pd
import pytest
from tests.helpers import TINY, dataset_of, frames_of

from trapline.system.console import log
from trapline_harness.jobs import chosen_recipe
from trapline_schema.errors import TraplineError
from trapline_train.datasets.dataset import HAKUNA
from trapline_train.finetuning import learners
from trapline_train.recipes.recipe import RECIPES, Recipe, load_recipe
from trapline_train.runs.adaptation import adapt_recipe, log_crop_source, resolve_for_stored_job
from trapline_train.runs.description import build_recipe_identity
from trapline_train.runs.request import Request
from trapline_train.runs.setting_rules import (
    CONDITIONS,
    Job,
    find_ineffective_reason,
    require_effective_settings,
)
from trapline_train.storage.locks import check_claim, claim_folder

ROW_COUNT = 120
# Single undated images from one camera, with no boxes.
PLAIN_DATA = dataset_of(
    frames_of([f"{index:03}" for index in range(ROW_COUNT)]), [0, 1] * 60, ["empty", "VUVU"]
)


def build_complete_dataset():
    """Build a data set with each kind of evidence, and a label without examples."""
    indices = np.arange(ROW_COUNT) // 2
    frames = frames_of(
        [f"{index:03}" for index in indices],
        list(pd.Timestamp("2020-01-01 08:00") + pd.to_timedelta(indices * 7 + 0.3, "h")),
        [f"C{index % 6}" for index in indices],
        [f"S{index // 30}" for index in indices],
    )
    dataset = dataset_of(frames.assign(boxes=[()] * ROW_COUNT), indices % 2, ["elk", "fox", "owl"])
    return replace(dataset, layout=HAKUNA, drawn_boxes=frames[["id"]])


COMPLETE_DATA = build_complete_dataset()


def build_job(recipe, changes=(), dataset=PLAIN_DATA, **request_fields):
    recipe = load_recipe(recipe, changes) if isinstance(recipe, str) else recipe
    return Job.from_request(Request(dataset, recipe, Path("run"), **request_fields))


def list_keys(settings_type=Recipe, prefix=""):
    for name, hint in get_type_hints(settings_type).items():
        yield prefix + name
        for section_type in filter(dataclasses.is_dataclass, (hint, *get_args(hint))):
            yield from list_keys(section_type, f"{prefix}{name}.")


RECIPE_KEYS = sorted(set(list_keys()) - {"overrides"})


def test_every_recipe_key_has_conditions():
    assert sorted(CONDITIONS) == RECIPE_KEYS


@pytest.mark.parametrize("key", RECIPE_KEYS)
def test_every_recipe_key_is_accepted_by_some_job(key, monkeypatch):
    monkeypatch.setattr(learners, "keras_gpu_count", lambda: 1)
    jobs = [
        build_job("default", ["training.epochs=1"], COMPLETE_DATA),
        build_job("default", ["finder=false"]),
        build_job("inceptionv3"),
    ]
    assert None in [find_ineffective_reason(key, job) for job in jobs]


@pytest.mark.parametrize(
    "key", [key for key in RECIPE_KEYS if key.startswith("training.") and key != "training.epochs"]
)
def test_frozen_recipe_refuses_every_training_key(key):
    assert "backbone is frozen" in find_ineffective_reason(key, build_job("default"))


INEFFECTIVE_CHANGES = [
    ("default", ["training.dropout=0.2"], "frozen"),
    ("fast", ["training.augmentation.rotation=10"], "frozen"),
    ("inceptionv3", ["training.schedule.peak=0.1"], "kind is steps"),
    ("inceptionv3", ["training.optimizer=adam", "training.momentum=0.8"], "optimizer=sgd"),
    ("seresnext50", ["training.schedule.rates=[0.1]"], "kind is cosine"),
    ("seresnext50", ["training.order=seasons"], "fewer than two seasons"),
    ("seresnext50", ["view.min_crop=100"], "view.kind=square"),
    ("seresnext50", ["view.detail=0.5"], "no finder"),
    ("seresnext50", ["finder=true"], "nothing uses the finder"),
    ("inceptionv3", ["view.margin=2"], "view.kind=subjects"),
    ("default", ["finder.learn=false"], "COCO box"),
    ("default", ["average_frames=mean"], "whole sequence"),
    ("default", ["head.whole_frame=1"], "finder_summary applies"),
    ("default", ["finder=false", "head.finder_summary=1"], "no finder"),
    ("default", ["head.motion=1"], "single frame"),
    ("default", ["head.time_of_day=1"], "timestamps"),
    ("default", ["head.neighbours=false"], "timestamps"),
    ("default", ["head.detector=1"], "no detections"),
    ("default", ["head.same_camera=false"], "fewer than 5 cameras"),
    ("fast", ["head.names=true"], "no [names]"),
    ("default", ["head.names=false", "names.side=96"], "head.names is false"),
    ("default", ["names.side_alone=96"], "every label has training examples"),
    ("default", ["names.spellings.MEME=badger"], "no label 'MEME'"),
    ("default", ["names.spellings.empty=grass"], "not matched by name"),
]


@pytest.mark.parametrize("source", ["--set", "file"])
@pytest.mark.parametrize(("name", "changes", "reason"), INEFFECTIVE_CHANGES)
def test_ineffective_setting_is_refused_by_name(name, changes, reason, source, tmp_path):
    key, _, value = changes[-1].partition("=")
    if source == "file":
        literal = json.dumps(value) if value.isalpha() and value not in ("true", "false") else value
        (path := tmp_path / "mine.toml").write_text(f'based_on = "{name}"\n{key} = {literal}\n')
        name, changes = str(path), changes[:-1]
    with pytest.raises(TraplineError) as raised:
        require_effective_settings(build_job(name, changes))
    assert str(raised.value).startswith(f"{key} has no effect") and reason in str(raised.value)


def test_disabling_a_section_overrides_file_keys_but_not_other_changes(tmp_path):
    (path := tmp_path / "mine.toml").write_text('based_on = "default"\nfinder.width = 224\n')
    require_effective_settings(build_job(str(path), ["finder=false"]))
    with pytest.raises(TraplineError, match=r"finder\.width has no effect"):
        require_effective_settings(build_job("default", ["finder=false", "finder.width=224"]))


def test_mixed_precision_is_refused_without_a_gpu(monkeypatch):
    monkeypatch.setattr(learners, "keras_gpu_count", lambda: 0)
    require_effective_settings(build_job("bit", ["training.mixed_precision=false"]))
    with pytest.raises(TraplineError, match=r"training\.mixed_precision .* requires a GPU"):
        require_effective_settings(build_job("bit", ["training.mixed_precision=true"]))


def test_held_out_rows_do_not_make_a_setting_effective():
    frames = COMPLETE_DATA.frames
    boxes = [() if season == "S1" else None for season in frames["season"]]
    dataset = replace(COMPLETE_DATA, frames=frames.assign(boxes=boxes))
    require_effective_settings(build_job("default", ["head.detector=1"], dataset))
    job = build_job("default", ["head.detector=1"], dataset, holdout_seasons=("S1",))
    with pytest.raises(TraplineError, match=r"head\.detector has no effect"):
        require_effective_settings(job)


@pytest.mark.parametrize("name", ["default", "inceptionv3", "seresnext50"])
def test_copy_of_a_built_in_recipe_is_accepted(name, tmp_path):
    path = shutil.copy(RECIPES / f"{name}.toml", tmp_path)
    for dataset in (PLAIN_DATA, COMPLETE_DATA):
        job = build_job(path, dataset=dataset)
        require_effective_settings(job)
        assert adapt_recipe(job.recipe, dataset) == adapt_recipe(load_recipe(name), dataset)


def test_ensemble_setting_needs_an_effect_on_one_recipe():
    def build_jobs(change):
        return [build_job(name, [change]) for name in ("default", "seresnext50")]

    require_effective_settings(*build_jobs("training.dropout=0.1"))
    with pytest.raises(
        TraplineError, match="min_crop has no effect on recipe default, seresnext50"
    ):
        require_effective_settings(*build_jobs("view.min_crop=100"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("MEME = badger", "no label 'MEME'"),
        ("vuvu = fox\nlynx", "no label 'lynx'"),
        ("VUVU", "line"),
    ],
)
def test_names_file_without_effect_is_refused(text, message, tmp_path):
    (path := tmp_path / "names.txt").write_text(text)
    with pytest.raises(TraplineError, match=f"has no effect.*{message}"):
        require_effective_settings(build_job(chosen_recipe("default", [], spellings=path)))


@pytest.mark.parametrize(("before", "after"), [({}, {"VUVU": "fox"}), ({"VUVU": "fox"}, {})])
def test_changed_spellings_are_a_different_job(before, after, tmp_path):
    def build_identity(spellings):
        changes = [f"names.spellings.{label}={words}" for label, words in spellings.items()]
        return build_recipe_identity(load_recipe("default", changes))

    claim_folder(tmp_path / "run.json", build_identity(before))
    check_claim(tmp_path / "run.json", build_identity(before))
    with pytest.raises(TraplineError, match=r"different job.*names\.spellings was"):
        check_claim(tmp_path / "run.json", build_identity(after))


@pytest.mark.parametrize("key", ["weights", "finder.weights", "names.weights"])
def test_edited_weights_file_is_a_different_job(key, tmp_path):
    for name in ("model.safetensors", "tokenizer.json"):
        (tmp_path / name).write_text("before")
    path = tmp_path if key == "names.weights" else tmp_path / "model.safetensors"
    recipe = load_recipe("default", [f"{key}={path}"])
    claim_folder(tmp_path / "run/run.json", build_recipe_identity(recipe))
    (tmp_path / "model.safetensors").write_text("after")
    with pytest.raises(TraplineError, match=f"different job.*: {key} was"):
        check_claim(tmp_path / "run/run.json", build_recipe_identity(recipe))


@pytest.mark.parametrize(
    ("name", "changes", "released_changes"),
    [
        ("inceptionv3", [], ["finder=false"]),
        ("demo", [], ["finder=false"]),
        ("inceptionv3", ["finder=true"], []),
        ("default", ["view.width=252"], []),
        ("accurate", ["names=true"], ["names.side=160"]),
        (
            "fast",
            ["finder=true", "finder.width=224"],
            ["finder={backbone='dinov2-small',width=224,height=252}"],
        ),
    ],
)
def test_record_of_earlier_release_matches_its_command(name, changes, released_changes, tmp_path):
    released = adapt_recipe(load_recipe(name, released_changes), PLAIN_DATA)
    claim_folder(record := tmp_path / "run.json", {"recipe": released.to_dict()})
    resolved = resolve_for_stored_job(load_recipe(name, changes), record)
    assert adapt_recipe(resolved, PLAIN_DATA) == released


@pytest.mark.parametrize(("stored_width", "is_kept"), [(168, True), (56, False)])
def test_only_a_formerly_limited_width_is_reported_as_kept(stored_width, is_kept, tmp_path, caplog):
    stored = adapt_recipe(load_recipe("default", [f"view.width={stored_width}"]), PLAIN_DATA)
    claim_folder(record := tmp_path / "run.json", {"recipe": stored.to_dict()})
    resolved = resolve_for_stored_job(load_recipe("default", ["view.width=252"]), record)
    assert (adapt_recipe(resolved, PLAIN_DATA) == stored) == is_kept
    assert ("keeps that release's view.width" in caplog.text) == is_kept


@pytest.mark.parametrize(
    ("name", "dataset", "is_reported"),
    [
        ("efficientnet-b1", COMPLETE_DATA, True),
        ("efficientnet-b1", PLAIN_DATA, False),
        ("inceptionv3", COMPLETE_DATA, False),
    ],
)
def test_detections_that_training_does_not_use_are_reported(name, dataset, is_reported, caplog):
    with caplog.at_level("INFO", logger=log.name):
        log_crop_source(load_recipe(name), dataset.frames)
    assert ("the detections affect only the report" in caplog.text) == is_reported


def test_earlier_releases_run_with_ineffective_setting_is_finished(train, head_run, tmp_path):
    run = shutil.copytree(head_run, tmp_path / "run")
    record = json.loads((run / "run.json").read_text())
    del record["source digests"]
    record["recipe"]["training"]["dropout"] = 0.3
    (run / "run.json").write_text(json.dumps(record))
    modified_time = (run / "head.npz").stat().st_mtime_ns
    train(run, "default", "--set=training.dropout=0.3")
    assert (run / "head.npz").stat().st_mtime_ns == modified_time


def test_setting_that_a_stored_run_predates_is_refused(tmp_path):
    stored = load_recipe("default").to_dict()
    del stored["head"]["same_camera"]
    claim_folder(record := tmp_path / "run.json", {"recipe": stored})
    with pytest.raises(TraplineError, match=r"no setting head\.same_camera"):
        resolve_for_stored_job(load_recipe("default", ["head.same_camera=false"]), record)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "--set=training.weight_decay=0.1"], "training.weight_decay has no effect"),
        (["train", "--set=max_side_without_detections=99"], "without_detections has no effect"),
        (["train", "--workers=2"], "--workers has no effect"),
        (["train", "--epochs=1", "--set=training.epochs=2"], "--epochs and --set training.epochs"),
        (["cv", "--set=training.dropout=0.1"], "training.dropout has no effect"),
        (["cv", "--by=season", "--count=2"], "--count has no effect"),
        (["ensemble", *TINY, "--set=training.momentum=0.5"], "training.momentum has no effect"),
        (["ensemble", *TINY, "--set=average_frames=mean"], "average_frames has no effect"),
        (["ensemble", *TINY, "--set=name=one"], "have name='one'"),
    ],
)
def test_command_refuses_before_it_writes(cli, synthetic, tmp_path, arguments, message):
    result = cli(*arguments, synthetic, "--out", tmp_path / "out", fails=True)
    assert message in result.stderr and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("option", "key"),
    [
        ("--set=head.ridge=1", "head.ridge"),
        ("--set=finder.learn=false", "finder.learn"),
        ("--set=training.batch_size=4", "training.batch_size"),
        ("--set=names.spellings.lynx=cat", "names.spellings.lynx"),
        ("--set=names.spellings.VUVU=vixen", "names.spellings.VUVU"),
        ("--seed=1", "--seed"),
        ("--ray=local", "--ray"),
    ],
)
def test_species_list_refuses_unused_setting(cli, tmp_path, option, key):
    (species := tmp_path / "species.txt").write_text("VUVU = red fox\nhare\n")
    result = cli("train", species, "--out", tmp_path / "run", option, fails=True)
    assert f"{key} has no effect" in result.stderr


@pytest.mark.parametrize(
    "option",
    [
        "--set=backbone=bit",
        "--set=view.width=64",
        "--set=finder=true",
        "--set=names=true",
        "--seed=1",
    ],
)
def test_on_top_of_refuses_unused_setting(cli, head_run, synthetic, tmp_path, option):
    options = ("--on-top-of", head_run, "--out", tmp_path / "run", option)
    key = option.removeprefix("--set=").partition("=")[0]
    assert f"{key} has no effect" in cli("train", synthetic, *options, fails=True).stderr
