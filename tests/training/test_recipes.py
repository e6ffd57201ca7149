import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from tests.helpers import dataset_of, frames_of

from trapline_schema.errors import TraplineError
from trapline_train.datasets.dataset import HAKUNA
from trapline_train.finetuning.order import Order
from trapline_train.finetuning.schedules import learning_rates
from trapline_train.recipes.recipe import RECIPES, Training, load_recipe
from trapline_train.runs.adaptation import adapt_recipe
from trapline_train.runs.ensemble import load_plan


@pytest.mark.parametrize("name", [path.stem for path in RECIPES.glob("*.toml")])
def test_every_built_in_recipe_loads(name):
    assert load_recipe(name).name == name


@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("seresnext50", (13, 3, 0, "random")),
        ("seresnext50-seasons", (16, 2, 0, "seasons")),
        ("efficientnet-b1", (16, 2, 0.2, "seasons")),
        ("efficientnet-b3", (11, 3, 0.3, "random")),
    ],
)
def test_the_winners_values(name, published):
    recipe = load_recipe(name)
    training = recipe.training
    assert (
        training.batch_size,
        training.accumulation,
        training.dropout,
        training.order,
    ) == published
    assert (recipe.view.width, recipe.view.height, training.epochs) == (512, 384, 1)


def test_the_winners_ensemble_has_six_passes():
    weights = [
        w for model in load_plan("winners").models for w in (model.weight, model.mirror_weight)
    ]
    assert list(filter(None, weights)) == [0.4, 0.4, 0.05, 0.05, 0.05, 0.05]


def test_a_users_recipe_builds_on_another_and_typos_are_errors(tmp_path):
    (tmp_path / "mine.toml").write_text('based_on = "bit"\n[training]\nbatch_size = 4\n')
    recipe = load_recipe(str(tmp_path / "mine.toml"), ["view.width=64"])
    assert (recipe.training.batch_size, recipe.training.accumulation, recipe.view.width) == (
        4,
        3,
        64,
    )
    with pytest.raises(TraplineError, match=r"unknown key 'training\.epoch'"):
        load_recipe("bit", ["training.epoch=2"])


def test_the_default_looks_closer_at_a_detectors_boxes():
    frames, recipe = frames_of(["a"]), load_recipe("default")
    assert recipe.for_frames(frames).view.width == 168
    assert recipe.for_frames(frames.assign(boxes=[()])).view.width == 224


def test_names_look_closer_where_a_label_has_no_examples():
    recipe = load_recipe("default")
    dataset = replace(dataset_of(frames_of(["a", "b"]), [0, 1], ["elk", "fox"]), layout=HAKUNA)
    assert adapt_recipe(recipe, dataset).names.side == 160
    assert adapt_recipe(recipe, dataset.subset(np.array([True, False]))).names.side == 224


@pytest.mark.parametrize(
    ("changes", "expected_size"),
    [
        (["view.width=256"], (256, 168)),
        (["view={width=224,height=224}"], (224, 224)),
        (["max_side_without_detections=0"], (224, 224)),
        (["view.width=256", "max_side_without_detections=196"], (196, 196)),
    ],
)
def test_user_view_size_is_limited_only_by_user_limit(changes, expected_size):
    view = load_recipe("default", changes).for_frames(frames_of(["a"])).view
    assert (view.width, view.height) == expected_size


@pytest.mark.parametrize(
    ("changes", "expected_side"),
    [(["names.side=96"], 96), (["names.side=96", "names.side_alone=128"], 128)],
)
def test_user_names_side_is_replaced_only_by_user_side_alone(changes, expected_side):
    assert load_recipe("default", changes).for_labels_without_examples().names.side == expected_side


@pytest.mark.parametrize(
    ("name", "section"), [("fast", "finder"), ("fast", "head"), ("accurate", "names")]
)
def test_enabling_a_section_keeps_its_values(name, section, tmp_path):
    expected = getattr(load_recipe(name), section)
    assert expected != type(expected)()
    (path := tmp_path / "mine.toml").write_text(f'based_on = "{name}"\n{section} = true\n')
    for recipe in (
        load_recipe(name, [f"{section}=true"]),
        load_recipe(name, [f"{section}=false", f"{section}=true"]),
        load_recipe(str(path)),
    ):
        assert getattr(recipe, section) == expected


def test_custom_backbone_enables_the_recipes_own_finder():
    recipe = load_recipe("fast", ["backbone=mine:NET", "finder.width=224", "finder=true"])
    assert recipe.finder == replace(load_recipe("fast").finder, width=224)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("overrides=[]", "unknown key 'overrides'"),
        ("training.weight_decay=-1", "weight_decay must be"),
        ("training.augmentation.zoom=nan", "zoom must be"),
        ("training.validation_frames=-5", "validation_frames must be"),
        ("head.motion=-1", "motion must be"),
    ],
)
def test_invalid_value_is_refused_by_name(change, message):
    with pytest.raises(TraplineError, match=message):
        load_recipe("default", [change])


def test_name_in_a_recipe_file_is_refused(tmp_path):
    (path := tmp_path / "mine.toml").write_text('based_on = "fast"\nname = "other"\n')
    with pytest.raises(TraplineError, match="name is the file's stem"):
        load_recipe(str(path))


@pytest.mark.parametrize(
    ("name", "changes", "boxes", "has_detector"),
    [
        ("inceptionv3", [], [None, None], True),
        ("inceptionv3", [], [(), ()], True),  # The server may have no detections.
        ("inceptionv3", ["finder=false"], [None, None], False),
        ("inceptionv3", ["view.kind=whole"], [None, None], False),
        ("inceptionv3", ["backbone=mine:NET"], [(), None], True),
        ("inceptionv3", ["backbone=mine:NET"], [(), ()], False),
        ("demo", [], [None, None], True),
        ("demo", [], [(), ()], False),
        ("seresnext50", [], [None, None], False),
    ],
)
def test_square_view_has_a_finder_unless_disabled(name, changes, boxes, has_detector):
    dataset = dataset_of(frames_of(["a", "b"]).assign(boxes=boxes), [0, 1], ["elk", "fox"])
    member = adapt_recipe(load_recipe(name, changes), dataset).member()
    assert (member.finder is not None) == has_detector


def test_inceptions_rate_by_epoch():
    rate = learning_rates(load_recipe("inceptionv3").training, updates_per_epoch=10)
    spans = {
        (1, 5): 5e-3,
        (6, 10): 1e-3,
        (11, 20): 5e-3,
        (21, 27): 1e-3,
        (28, 35): 5e-4,
        (36, 48): 1e-4,
    }
    for (first, last), expected in spans.items():
        assert rate(10 * first - 10) == rate(10 * last - 1) == expected


def test_600_batches_of_warm_up_are_200_updates_under_accumulation_by_3():
    rate = learning_rates(load_recipe("seresnext50").training, updates_per_epoch=1200)
    quarter = 1e-6 + 99e-6 * (1 + math.cos(math.pi / 4)) / 2
    expected = {0: 5e-7, 99: 5e-5, 199: 1e-4, 449: quarter, 699: 5.05e-5, 1199: 1e-6}
    assert {update: rate(update) for update in expected} == pytest.approx(expected)


def test_the_warm_up_shrinks_on_little_data(caplog):
    caplog.set_level("INFO", "trapline")
    rate = learning_rates(load_recipe("efficientnet-b1").training, updates_per_epoch=20)
    assert (rate(4), rate(19)) == pytest.approx((1e-4, 1e-6))
    assert "shrinks from 600 to 10" in caplog.text


def test_seasons_come_in_order_each_shuffled_and_every_frame_once():
    frames = frames_of([f"{at:02}" for at in range(90)], seasons=["S10", "S2", "S1"] * 30)
    training = Training(epochs=1, batch_size=4, accumulation=2, order="seasons")
    updates = list(Order(frames, np.arange(90), training, seed=1).updates())
    rows = np.concatenate([update.rows for update in updates])
    assert frames["season"][rows].tolist() == ["S1"] * 30 + ["S2"] * 30 + ["S10"] * 30
    assert sorted(rows) == list(range(90)) and not pd.Series(rows[:30]).is_monotonic_increasing
    assert [u.ends_season for u in updates if u.ends_season] == ["S1", "S2", "S10"]
    resumed = Order(frames, np.arange(90), training, seed=1).updates(5)
    assert [u.rows.tolist() for u in resumed] == [u.rows.tolist() for u in updates[5:]]
