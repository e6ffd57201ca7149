"""Generate tests/fixtures/format-1.tar.xz. It runs on the source of commit c879c23."""

import json
import shutil
from pathlib import Path

import pandas as pd
from generation import (
    HOLDOUT,
    SEASONS,
    SMALL_VIEW,
    TINY,
    VOTING,
    build_fixture,
    create_output,
    create_unfinished_run,
    record_labels,
    rewrite_zip,
    score_template,
)
from keras import layers

from trapline.layers import ClassTokenAndPositions, StandardisedConv2D
from trapline_train import fine_tuning
from trapline_train.backbones import Backbone


def apply_custom_layers(pixels):
    x = StandardisedConv2D(24, 4, 4, activation="relu")(layers.Rescaling(1 / 127.5, -1.0)(pixels))
    tokens = ClassTokenAndPositions()(layers.Reshape((-1, 24))(x))
    return layers.GlobalAveragePooling1D()(tokens)


CUSTOM_LAYERS = Backbone(apply_custom_layers)


def enable_screening(entries):
    """`pack` chose screening only for some networks, so it is set here as `pack` would have."""
    manifest = json.loads(entries["model/manifest.json"])
    manifest["members"][0]["redo_below"] = 1.0
    float32_files = {
        f"model/network-1.float32.{suffix}": Path(f"voting/network.float32.{suffix}").read_bytes()
        for suffix in ("xml", "bin")
    }
    return entries | float32_files | {"model/manifest.json": json.dumps(manifest)}


def create_reviewed_survey():
    """Relabel one sequence in images.csv, and record the expected annotations."""
    shutil.copytree("voting-survey", "reviewed-survey")
    table = pd.read_csv("reviewed-survey/images.csv", encoding="utf-8-sig", dtype=str)
    in_sequence = table["seq_id"].eq(table["seq_id"][0])
    table.loc[in_sequence, "label"] = "hare"
    table.to_csv("reviewed-survey/images.csv", index=False, lineterminator="\r\n")
    table.loc[in_sequence, ["file_name", "label"]].to_csv("annotations.csv", index=False)


with build_fixture(1):
    create_output("default", "train", "data", *TINY, HOLDOUT)
    create_output("fast", "train", "data", "--recipe=fast", *TINY, HOLDOUT)
    backbone = "--set=backbone=__main__:CUSTOM_LAYERS"
    create_output("custom-layers", "train", "data", backbone, *SMALL_VIEW, HOLDOUT)
    create_output("voting", "train", "data", *VOTING, *TINY, HOLDOUT)
    create_output("on-top", "train", "data", "--on-top-of=voting", HOLDOUT)
    create_output("seasons", "train", "data", *SEASONS, *TINY, HOLDOUT)
    runs = ["default", "fast", "custom-layers", "voting", "on-top", "seasons"]
    create_unfinished_run(fine_tuning._Loop)

    create_output("default.zip", "pack", "default", "--precision=float32")
    create_output("int8.zip", "pack", "voting", "--precision=int8")
    members = ("voting", "seasons", "--mirror-weight=1,0")
    create_output("both.zip", "pack", *members, "--precision=float32")
    for archive in ("default.zip", "int8.zip", "both.zip"):
        rewrite_zip(archive, archive, dict)
    rewrite_zip("int8.zip", "screening.zip", enable_screening)

    create_output("survey", "predict", "default", "data", "--megadetector")
    create_output("voting-survey", "predict", "voting", "data")
    create_reviewed_survey()
    create_output("holdout", "holdout", "data", "--season=S3")
    create_output("cv", "cv", "data", *TINY, "--by=season")
    score_template()
    record_labels([*runs, "seasons/checkpoints/01-S1", *Path().glob("*.zip")])
