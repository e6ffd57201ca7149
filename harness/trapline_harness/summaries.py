"""Results as text for a terminal."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from trapline_schema.errors import name_some
from trapline_schema.manifest import Manifest
from trapline_train.datasets.dataset import Dataset

if TYPE_CHECKING:
    from trapline_survey.survey import Survey

_MOST_LABELS, _COSTLIEST_LABELS = 60, 10
FROM_NAMES_ALONE = (
    "This model knows {} labels by name alone, from {}, and has seen no labelled photo. Trust it "
    "little: it was right about 7 in 10 daylight photos of large animals, and 3 in 10 night photos "
    "of small ones. Every photo that it labels needs review."
)
_FIGURES = {
    "log_loss": ("Multi-class log loss", ".4f"),
    "agg_log_loss": ("AggLogLoss, mean over cells", ".5f"),
    "log_loss_per_sequence": ("Log loss per sequence, summed over labels", ".4f"),
    "accuracy": ("Accuracy", ".1%"),
    "image_accuracy": ("Accuracy per photo", ".1%"),
    "empty_accuracy": ("Empty against not empty", ".1%"),
    "macro_f1": ("Macro F1", ".3f"),
    "mean_absolute_error": ("Mean absolute error, if the answers are counts", ".3f"),
    "accepted_share": ("Most that can be accepted at 96.6% accuracy", ".1%"),
}


def figure_names(leaderboard: str | None) -> dict[str, tuple[str, str]]:
    """Each figure's name and format. Multi-class log loss is shown only where it decides."""
    names = {key: each for key, each in _FIGURES.items() if key != "log_loss"}
    if leaderboard:
        name, form = _FIGURES[leaderboard]
        names.pop(leaderboard, None)
        return {leaderboard: (f"{name} (leaderboard)", form)} | names
    return names


def text_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """A table in Markdown, so that it can be pasted into notes."""
    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def describe_findings(dataset: Dataset) -> str:
    """What a data set was taken to hold, so that a misreading shows before a long training."""
    counts = pd.Series(dataset.targets.sum(axis=0, dtype=int), dataset.labels)
    counts = counts[counts > 0].sort_values(ascending=False, kind="stable")
    labels = ", ".join(f"{label} ({count:,})" for label, count in counts[:_MOST_LABELS].items())
    more = f" and {len(counts) - _MOST_LABELS:,} more" if len(counts) > _MOST_LABELS else ""
    cameras = sorted(set(dataset.frames["location"].unique()) - {""})
    guessed = (
        "" if dataset.by_model is None else f" A model labelled {dataset.by_model.sum():,} of them."
    )
    return (
        f"Found {len(dataset.frames):,} labelled photos, in the {dataset.layout} layout.{guessed}\n"
        f"Labels ({len(counts):,}): {labels}{more}.\n"
        f"Cameras ({len(cameras):,}): {name_some(cameras, 20) or 'none is named'}."
    )


def describe_training(manifest: Manifest) -> str:
    lines = []
    for run in manifest.trained_on:
        if not run.frames:
            lines.append(FROM_NAMES_ALONE.format(len(manifest.labels), run.data))
            continue
        seasons = [season for season in run.locations_by_season if season]
        places = {place for each in run.locations_by_season.values() for place in each if place}
        facts = []
        if seasons:
            facts.append(f"seasons {name_some(seasons, 12)}")
        if places:
            facts.append(f"{len(places)} cameras" if len(places) > 1 else "1 camera")
        coverage = f"Training and validation cover {', '.join(facts)}. " if facts else ""
        lines.append(
            f"Trained by recipe {run.recipe['name']} on {run.data}: "
            f"{run.frames:,} photos in {run.sequences:,} sequences. {coverage}"
            f"Held out: {run.held_out or 'nothing'}."
        )
    return "\n".join(dict.fromkeys(lines))


def describe_scores(figures: Mapping[str, Any]) -> str:
    rows, baseline = [], figures.get("baseline", {"name": "No baseline is known"})
    for key, (name, form) in figure_names(figures.get("leaderboard")).items():
        if figures.get(key) is not None:
            value = format(figures[key], form)
            if interval := figures.get(f"{key}_interval"):
                value += f" ({interval[0]:{form}} to {interval[1]:{form}})"
            rows.append((name, value, format(baseline[key], form) if key in baseline else ""))
    header = (f"{figures['count']:,} {figures['unit']}", "Model (95% interval)", baseline["name"])
    text = text_table(header, rows)
    for key, kind in (("seen_species", "with"), ("unseen_species", "without")):
        if part := figures.get(key):
            loss = f"AggLogLoss {part['agg_log_loss']:.5f}, " if "agg_log_loss" in part else ""
            text += (
                f"\n\nSpecies {kind} examples in training: {part['count']:,} {figures['unit']}, "
                f"{loss}accuracy {part['accuracy']:.1%}."
            )
    if losses := figures.get("loss_per_class"):
        worst = sorted(losses.items(), key=lambda entry: -entry[1])[:_COSTLIEST_LABELS]
        by_label = text_table(("Costliest labels", "Log loss"), [(n, f"{v:.5f}") for n, v in worst])
        text = f"{by_label}\n\n{text}"
    return text


def describe_comparison(results: Mapping[str, Any]) -> str:
    """The rows, the best first, and the options that make their blend."""
    metric, rows = results["metric"], []
    for row in sorted(results["rows"], key=lambda row: row["rank"]):
        paired = "{difference:+.5f} ({0:+.5f} to {1:+.5f}) against {against}"
        rows.append(
            (
                row["name"],
                f"{row[metric]:.5f}",
                f"{row['accuracy']:.1%}",
                f"{row['empty_accuracy']:.1%}" if "empty_accuracy" in row else "",
                f"{row['images_per_second']:.1f}" if "images_per_second" in row else "",
                paired.format(*row["difference_interval"], **row) if "against" in row else "",
            )
        )
    name = _FIGURES[metric][0].partition(",")[0]
    header = (f"{results['sequences']:,} sequences", name, "Accuracy", "Empty", "Photos/s")
    plain, mirrored = (",".join(f"{w:g}" for w in results[k]) for k in ("weight", "mirror_weight"))
    table = text_table((*header, "Paired difference (95% interval)"), rows)
    weights = f"--weight {plain} --mirror-weight {mirrored}"
    return f"{table}\n\nFor this blend, give `pack` or `submit` the runs in order, with {weights}"


def describe_survey(survey: "Survey") -> str:
    images = survey.images
    counts = survey.events.groupby("label").agg(
        events=("label", "size"), checked=("checked", "sum"), doubtful=("needs_review", "sum")
    )
    rows = counts.sort_values("events", ascending=False).reset_index().to_numpy().tolist()
    lines = [
        f"{text_table(('Label', 'Events', 'Checked', 'Need review'), rows)}\n",
        f"{len(images):,} photos in {len(survey.sequences):,} sequences from "
        f"{images['camera'].nunique():,} cameras; {images['label'].isna().sum():,} not usable, "
        f"{images['checked'].sum():,} checked by a person.",
    ]
    lines += [survey.estimate.in_words()] if survey.estimate else []
    return "\n".join([*lines, *survey.answers.caveats()])
