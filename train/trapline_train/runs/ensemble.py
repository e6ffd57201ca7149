"""Several runs as one model, and the file that describes an ensemble to be trained."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np

from trapline.data.labels import label_key
from trapline_schema.errors import TraplineError, name_some
from trapline_schema.manifest import REVIEW_ALL, Averaging, Bursts, Context, LabelRule, Manifest
from trapline_schema.settings import parse_settings
from trapline_train.recipes.recipe import RECIPES, find_file, read_toml

ENSEMBLES = RECIPES / "ensembles"


@dataclass(frozen=True)
class Part:
    """A run or one of its checkpoints, and the weights of its plain and mirrored passes."""

    folder: Path
    weight: float = 1.0
    mirror_weight: float = 0.0


@dataclass(frozen=True)
class Planned:
    recipe: str
    weight: float = 1.0
    mirror_weight: float = 0.0
    before_last_season: bool = False
    weights: str | None = None


@dataclass(frozen=True)
class Plan:
    models: tuple[Planned, ...]
    average_passes: Averaging = "mean"
    average_frames: Averaging = "class-aware"


def load_plan(name: str) -> Plan:
    path = find_file(name, ENSEMBLES, "ensemble")
    return parse_settings(Plan, read_toml(path), path)


def parts_of(
    runs: Sequence[Path], weights: Sequence[float], mirrors: Sequence[float]
) -> list[Part]:
    """Pair each run with its weights. One value stands for all runs."""
    for option, values in (("--weight", weights), ("--mirror-weight", mirrors)):
        if len(values) not in (1, len(runs)):
            raise TraplineError(f"{option} has {len(values)} values for {len(runs)} runs.")
    parts = [
        Part(run, weights[at % len(weights)], mirrors[at % len(mirrors)])
        for at, run in enumerate(runs)
    ]
    if not weighted(parts):
        raise TraplineError("The weights cannot all be zero.")
    return parts


def weighted(parts: Sequence[Part]) -> list[Part]:
    """Leave out the runs that have no say, as fitted weights may give them none."""
    return [part for part in parts if part.weight or part.mirror_weight]


def in_order(manifest: Manifest, labels: tuple[str, ...]) -> Manifest:
    """The same run, answering in the order and spelling of `labels`."""
    if manifest.labels == labels:
        return manifest
    keys = [label_key(label) for label in manifest.labels]
    order = tuple(keys.index(label_key(label)) for label in labels)
    unseen = [manifest.labels[at] in manifest.unseen_labels for at in order]
    return replace(
        manifest,
        labels=labels,
        priors=tuple(manifest.priors[at] for at in order),
        unseen_labels=tuple(compress(labels, unseen)),
        members=(replace(manifest.members[0], label_order=order),),
    )


@dataclass(frozen=True)
class Blend:
    """Runs, and how their answers become one. What is None is left to the runs."""

    parts: Sequence[Part]
    average_passes: Averaging = "mean"
    average_frames: Averaging | None = None
    labels_by: LabelRule | None = None

    def merged(self, manifests: Sequence[Manifest]) -> Manifest:
        """One manifest from the parts'. A single run keeps its own way of averaging frames."""
        require_same_labels(self.parts, manifests)
        first, is_alone = manifests[0], len(manifests) == 1
        manifests = [in_order(manifest, first.labels) for manifest in manifests]
        members = []
        for part, manifest in zip(self.parts, manifests, strict=True):
            (member,) = manifest.members
            members.append(replace(member, weight=part.weight, mirror_weight=part.mirror_weight))
        shares = np.array([part.weight + part.mirror_weight for part in self.parts])
        priors = shares / shares.sum() @ np.array([manifest.priors for manifest in manifests])
        contexts = np.average([astuple(each.context) for each in manifests], 0, shares)
        rules = {manifest.labels_by for manifest in manifests}
        return Manifest(
            labels=first.labels,
            multi_label=first.multi_label,
            priors=tuple(priors.tolist()),
            members=tuple(members),
            unseen_labels=tuple(
                label
                for label in first.labels
                if all(label in manifest.unseen_labels for manifest in manifests)
            ),
            says_unknown=all(manifest.says_unknown for manifest in manifests),
            category_ids=_merge_category_ids(manifests),
            bursts=Bursts(
                max(manifest.bursts.gap_seconds for manifest in manifests),
                max(manifest.bursts.max_frames for manifest in manifests),
            ),
            time_limit_seconds=min(manifest.time_limit_seconds for manifest in manifests),
            versions=_merge_versions(manifests),
            trained_on=tuple(run for manifest in manifests for run in manifest.trained_on),
            average_passes=self.average_passes,
            average_frames=self.average_frames
            or (first.average_frames if is_alone else "class-aware"),
            labels_by=self.labels_by or (rules.pop() if len(rules) == 1 else "sequence"),
            context=Context(*contexts.round(4).tolist()),
            # The runs' thresholds were measured for each alone, and say nothing of their average.
            review_below=first.review_below if is_alone else REVIEW_ALL,
            review_empty_below=first.review_empty_below if is_alone else REVIEW_ALL,
        )


def _merge_category_ids(manifests: Sequence[Manifest]) -> dict[str, str]:
    """Return the union of the runs' category ids, or none if two runs' ids conflict."""
    labels = {label_key(label): label for label in manifests[0].labels}
    merged: dict[str, str] = {}
    for manifest in manifests:
        for name, category_id in manifest.category_ids.items():
            if merged.setdefault(labels.get(label_key(name), name), category_id) != category_id:
                return {}
    return merged


def _merge_versions(manifests: Sequence[Manifest]) -> dict[str, str]:
    versions: dict[str, set[str]] = {}
    for manifest in manifests:
        for package, version in manifest.versions.items():
            versions.setdefault(package, set()).add(version)
    return {package: ", ".join(sorted(used)) for package, used in versions.items()}


def require_same_labels(parts: Sequence[Part], manifests: Sequence[Manifest]) -> None:
    first = manifests[0]
    for part, own in zip(parts, manifests, strict=True):
        apart = sorted({*map(label_key, own.labels)} ^ {*map(label_key, first.labels)})
        if apart or (len(own.labels), own.multi_label) != (len(first.labels), first.multi_label):
            raise TraplineError(
                f"{part.folder} and {parts[0].folder} were trained on different labels"
                f"{f' ({name_some(apart)})' if apart else ''}, and cannot be combined."
            )
