"""Generate tests/fixtures/format-2.tar.xz. It runs on the source of commit 6f9ff20."""

import json
import shutil
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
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
    run_command,
    score_template,
)
from keras import layers
from tests.tiny import BACKBONE

from trapline.layers import ClassTokenAndPositions, Positions, StandardisedConv2D
from trapline_harness.survey_outputs import rewrite_outputs
from trapline_survey.review.session import Session
from trapline_train.backbones import Backbone, siglip
from trapline_train.datasets.reading import read_dataset
from trapline_train.finder.boxed_photos import drawn_edges, read_patches
from trapline_train.finder.fitting import fit_head
from trapline_train.finder.network import build_head
from trapline_train.finder.weights import write_heads
from trapline_train.finetuning import loop
from trapline_train.names import captions
from trapline_train.recipes.recipe import FinderSettings

DETECTOR = FinderSettings("tests.tiny:BACKBONE", 84, 68, "finder.npz")
WITH_DETECTOR = [
    f"--set=finder.{key}={getattr(DETECTOR, key)}"
    for key in ("backbone", "width", "height", "weights")
]
ZERO_SHOT = [*WITH_DETECTOR, "--set=names.side=40", "--set=names.side_alone=40"]


def apply_custom_layers(pixels):
    x = StandardisedConv2D(24, 4, 4, activation="relu")(layers.Rescaling(1 / 127.5, -1.0)(pixels))
    tokens = ClassTokenAndPositions()(Positions()(layers.Reshape((-1, 24))(x)))
    return layers.GlobalAveragePooling1D()(tokens)


CUSTOM_LAYERS = Backbone(apply_custom_layers)


def substitute_siglip():
    """Replace its image encoder with the tiny backbone, and its text encoder with noise."""

    def embed_text(texts, _):
        generators = (np.random.default_rng(zlib.crc32(text.encode())) for text in texts)
        embeddings = np.float32([generator.normal(size=48) for generator in generators])
        return embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)

    siglip.BACKBONES["siglip"] = BACKBONE
    captions._describe_names, captions.find_file = embed_text, lambda *_: None


def fit_detector():
    """Fit a detector head whose residual convolutions start and stay at zero, and so compress."""
    dataset = read_dataset(Path("data"))
    frames = dataset.frames
    rows = [(frame.id, "animal", *box[:4]) for frame in frames.itertuples() for box in frame.boxes]
    boxes = pd.DataFrame(rows, columns=["id", "label", "x", "y", "width", "height"])
    dataset = replace(dataset, drawn_boxes=boxes)
    images = read_patches(dataset, drawn_edges(dataset), DETECTOR)
    initial = [w * (w.ndim != 4) for w in build_head(images.grids.shape[1:]).get_weights()]
    weights = fit_head(images.grids, images.boxes, np.arange(len(images.boxes)), initial)
    write_heads(Path(DETECTOR.weights), {DETECTOR.backbone: weights})


def remove_engine(entries):
    return {name: content for name, content in entries.items() if not name.startswith("engine/")}


def create_reviewed_survey():
    """Annotate by a table edit, by imports and as the review page does, and record the result."""
    survey = Path(shutil.copytree("survey", "reviewed-survey"))
    table = pd.read_csv(survey / "images.csv", encoding="utf-8-sig", dtype=str)
    file_names = table.drop_duplicates("seq_id")["file_name"].tolist()
    table.loc[0, ["label", "count", "note"]] = ["hare", "2", "lens fogged"]
    table.to_csv(survey / "images.csv", index=False, lineterminator="\r\n")
    Path("timelapse.csv").write_text(f"File,Species,Count\n{file_names[1]},fox,3\n")
    run_command("import-labels", str(survey), "timelapse.csv", "--by=team")
    suggestion = {"filepath": file_names[2], "prediction": "lynx", "prediction_score": 0.95}
    Path("speciesnet.json").write_text(json.dumps({"predictions": [suggestion]}))
    run_command("import-labels", str(survey), "speciesnet.json")
    with Session(survey, lambda: rewrite_outputs(survey), "reviewer") as session:

        def add_annotation(sequence_index, labels, row=None):
            revision = session.outlook().decided.burst_revisions[sequence_index]
            session.decide("tab", {sequence_index: revision}, labels, None, row)

        add_annotation(3, {"zebra": 4, "giraffe": None})
        add_annotation(4, {"stoat": 1}, row=int(session.snapshot.edges[4]))
        session.rename("tab", "stoat", "ermine")
        add_annotation(5, {"wolf": None})
        session.undo("tab")
        session.write()
    table = pd.read_csv(survey / "images.csv", encoding="utf-8-sig", dtype=str)
    columns = ["file_name", "label", "count", "other_labels", "note", "checked_by", "checked_at"]
    table.loc[table["checked"].eq("True"), columns].to_csv("annotations.csv", index=False)


with build_fixture(2):
    substitute_siglip()
    fit_detector()
    Path("species.txt").write_text("zebra\nLOAF = African elephant\ngiraffe\n")
    create_output("default", "train", "data", *TINY, HOLDOUT)
    create_output("fast", "train", "data", "--recipe=fast", *TINY, *WITH_DETECTOR, HOLDOUT)
    create_output("zero-shot", "train", "data", *TINY, *ZERO_SHOT, HOLDOUT)
    create_output("names-only", "train", "species.txt", *TINY, *ZERO_SHOT)
    backbone = "--set=backbone=__main__:CUSTOM_LAYERS"
    create_output("custom-layers", "train", "data", backbone, *SMALL_VIEW, HOLDOUT)
    create_output("voting", "train", "data", *VOTING, *TINY, HOLDOUT)
    create_output("on-top", "train", "data", "--on-top-of=voting", HOLDOUT)
    create_output("seasons", "train", "data", *SEASONS, *TINY, HOLDOUT)
    create_output("fine-tuned-head", "train", "data", "--epochs=1", *TINY, HOLDOUT)
    with_detector = ["fast", "zero-shot", "names-only"]
    runs = ["default", "custom-layers", "voting", "on-top", "seasons", "fine-tuned-head"]
    create_unfinished_run(loop._Loop)

    create_output("default.zip", "pack", "default", "--precision=float32")
    create_output("zero-shot.zip", "pack", "zero-shot", "--precision=float32")
    create_output("int8.zip", "pack", "voting", "--precision=int8")
    members = ("voting", "seasons", "--mirror-weight=1,0")
    create_output("both.zip", "pack", *members, "--precision=float32")
    archives = sorted(Path().glob("*.zip"))
    for archive in archives:
        rewrite_zip(archive, archive, remove_engine)

    create_output("survey", "predict", "default", "data", "--megadetector")
    create_output("voting-survey", "predict", "voting", "data")
    create_reviewed_survey()
    create_output("holdout", "holdout", "data", "--season=S3")
    create_output("cv", "cv", "data", *TINY, "--by=season")
    create_output("export", "export", "default")
    create_output("submission.csv", "submit", "default", "holdout/data")
    create_output("problems.csv", "check", "data")
    score_options = ("--losses=losses.csv", "--report=report.html")
    run_command("score", "submission.csv", "holdout/test_labels.csv", *score_options)
    score_template()
    record_labels([*runs, *with_detector, "seasons/checkpoints/01-S1", *archives])
    # data/S3 has no detections.json, so the built-in detector supplies the boxes.
    record_labels(with_detector, "data/S3", Path("labels-without-detections"))
