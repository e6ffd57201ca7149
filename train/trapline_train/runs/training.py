"""One run, from a data set and a recipe to a finished model."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from trapline.arrays import Flags, Floats, Indices
from trapline.data.frames import sequence_edges
from trapline.io.files import atomic_path
from trapline.models.engines import litert_file
from trapline.models.model import MANIFEST, Model
from trapline.prediction.pipeline import predict_frames
from trapline.prediction.work import require_photos
from trapline.system.console import log
from trapline_schema.manifest import Manifest, Provenance
from trapline_train.datasets.copies import Pictures
from trapline_train.datasets.dataset import Dataset
from trapline_train.datasets.splits import sample_sequences
from trapline_train.evaluation.figures import Evaluation
from trapline_train.evaluation.review import review_thresholds
from trapline_train.export.precision import choose_precision
from trapline_train.heads.features import extract, extract_without_records
from trapline_train.heads.sequence_model import fit_sequence_model
from trapline_train.names.captions import describe_labels
from trapline_train.recipes.recipe import HEAD, NETWORK
from trapline_train.runs.adaptation import adapt_recipe, is_legacy_run, resolve_for_stored_job
from trapline_train.runs.description import base_provenance, draft_manifest, run_identity
from trapline_train.runs.preparation import prepare_network
from trapline_train.runs.reporting import (
    ImageCounts,
    count_fine_tuning_images,
    count_head_images,
    log_image_counts,
    warn_if_worse_than_priors,
)
from trapline_train.runs.request import Request
from trapline_train.storage import run_folder
from trapline_train.storage.checksums import write_checksums
from trapline_train.storage.conversion import with_its_precision
from trapline_train.storage.forms import has_litert_forms
from trapline_train.storage.run_folder import VALIDATION_HEAD
from trapline_train.storage.scratch import scratch_folder
from trapline_train.storage.stored_models import read_manifest, save_head, write_manifest

MAX_VALIDATION_FRAMES = 20_000
_OPTIMISTIC = (
    "This data also chose the epoch or the calibration. Hold out a season for a fair score."
)


def train(request: Request, on_evaluated: Callable[[Evaluation], None] | None = None) -> Manifest:
    """Make a run, or finish one. Its manifest is written last, and marks it as finished."""
    held = request.dataset.held_out(request.holdout_seasons, request.holdout_locations)
    pictures, out = Pictures(request.dataset.frames), request.out.resolve()
    rest = request.dataset.subset(~held)
    recipe = request.recipe
    if is_legacy_run(out):
        recipe = resolve_for_stored_job(recipe, out / run_folder.RECORD)
    request = replace(request, out=out, recipe=adapt_recipe(recipe, rest))
    inherited = base_provenance(request)
    require_photos(rest.frames)
    identity = run_identity(replace(request, dataset=rest))
    del rest  # On a large data set it is gigabytes.
    images_digest = pictures.digest(~held, run_folder.read_images_digest(out))
    with run_folder.claimed_run(out, identity | {run_folder.IMAGES_DIGEST: images_digest}):
        if (out / MANIFEST).exists():
            log.info("%s is already finished.", out)
            return read_manifest(out)
        kept = pictures.without_copies(~held, held)
        request = replace(request, dataset=request.dataset.subset(kept).without_absent_labels())
        excluded = {
            "held out": int(held.sum()),
            "in sequences with a duplicate of a held-out image": int((~held & ~kept).sum()),
        }
        return _train_claimed(request, pictures.originals[kept], inherited, excluded, on_evaluated)


def _train_claimed(
    request: Request,
    pictures: Indices,
    inherited: tuple[Provenance, ...],
    excluded_counts: Mapping[str, int],
    on_evaluated: Callable[[Evaluation], None] | None,
) -> Manifest:
    """Do the training. `pictures` has a number for each frame, which is equal for copies."""
    dataset, out = request.dataset, request.out
    recipe, split = prepare_network(request, pictures)
    manifest = draft_manifest(request, recipe, split.method if split else "", inherited)
    if recipe.head:
        unlearned = split.validation if split else None
        manifest, validation, evaluation, counts = _fit_head(request, manifest, unlearned, pictures)
    else:
        assert split
        validation, counts = split.validation, count_fine_tuning_images(dataset, split, out)
    provenance = replace(manifest.trained_on[-1], frames=counts.images, sequences=counts.sequences)
    manifest = replace(manifest, trained_on=(*inherited, provenance))
    sample = sample_sequences(dataset, validation, MAX_VALIDATION_FRAMES)
    if not recipe.head:
        _add_fastest_form(Model(out, manifest), sample)
        evaluation = _validate(request, manifest, sample, dataset.subset(~validation).priors())
    log_image_counts(counts, excluded_counts)
    if evaluation:
        warn_if_worse_than_priors(evaluation)
        firsts = dataset.frames.iloc[sequence_edges(dataset.frames)[:-1]]
        cameras = firsts.set_index("sequence")["location"][evaluation.truth.index]
        animal, empty = review_thresholds(evaluation.truth, evaluation.probabilities, cameras)
        manifest = replace(manifest, review_below=animal, review_empty_below=empty)
        run_folder.write_sample(out / run_folder.VALIDATION, sample)
        if on_evaluated:
            history = run_folder.read_history(request.on_top_of or out)
            on_evaluated(replace(evaluation, history=history, caveat=_OPTIMISTIC))
    for folder in (*run_folder.checkpoints_of(out), out):
        write_checksums(folder, Model(folder, manifest).files())
        member = with_its_precision(folder, manifest.members[0])
        write_manifest(folder, replace(manifest, members=(member,)))
    shutil.rmtree(out / run_folder.SCRATCH, ignore_errors=True)
    return manifest


def _fit_head(
    request: Request, manifest: Manifest, unlearned: Flags | None, pictures: Indices
) -> tuple[Manifest, Flags, Evaluation | None, ImageCounts]:
    dataset, out, member = request.dataset, request.out, manifest.members[0]
    assert request.recipe.head
    captions = None
    if member.names and (names := request.recipe.names):
        captions = describe_labels(dataset.labels, names)
    arrays = extract(out, member, dataset.source, dataset.frames, request.machines.runner)
    unrecorded = extract_without_records(out, member, dataset, request.machines.runner)
    fitted = fit_sequence_model(
        dataset,
        arrays,
        request.recipe.head,
        request.seed,
        unlearned,
        pictures,
        captions,
        unrecorded,
    )
    log.info("Fitted the sequence head, and calibrated it on %s.", fitted.method)
    save_head(fitted.head, out / f"{HEAD}.npz")
    save_head(fitted.validation_head, out / f"{VALIDATION_HEAD}.npz")
    *inherited, own = manifest.trained_on
    trained_on = (*inherited, replace(own, validation=fitted.method))
    manifest = replace(manifest, context=fitted.context, trained_on=trained_on)
    scored = ~np.isnan(fitted.out_of_fold[:, 0])
    evaluation = Evaluation(
        f"Out-of-fold results, on {fitted.method}",
        dataset.sequence_labels()[scored],
        fitted.out_of_fold[scored],
        np.array(manifest.priors),
        dataset.frames,
        found=arrays.get("frame_found"),
        leaderboard=dataset.leaderboard,
    )
    validation = np.repeat(fitted.folds == 0, np.diff(sequence_edges(dataset.frames)))
    counts = count_head_images(dataset, arrays)
    return manifest, validation, evaluation if scored.any() else None, counts


def _add_fastest_form(model: Model, sample: Dataset) -> None:
    """Give a fine-tuned network the form that `predict` and the zip will run it in."""
    with scratch_folder("trapline-forms-") as scratch:
        chosen, reason = choose_precision(model, sample, scratch)
        if has_litert_forms(chosen):
            with atomic_path(litert_file(model.folder, NETWORK)) as draft:
                shutil.copyfile(litert_file(chosen.folder, NETWORK), draft)
    log.info("Precision: %s, %s.", chosen.manifest.members[0].precision, reason.rstrip("."))


def _validate(
    request: Request, manifest: Manifest, sample: Dataset, priors: Floats
) -> Evaluation | None:
    if sample.frames.empty:
        return None
    predictions = predict_frames(
        Model(request.out, manifest), sample.frames, request.machines.runner
    )
    return Evaluation(
        f"Validation results, on {manifest.trained_on[-1].validation}",
        sample.sequence_labels(),
        predictions.sequences.to_numpy(),
        priors,
        sample.frames,
        found=predictions.found,
        leaderboard=sample.leaderboard,
    )
