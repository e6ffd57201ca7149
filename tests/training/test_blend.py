"""An ensemble's manifest combines all of its runs, in any order."""

from dataclasses import replace
from pathlib import Path

import pytest

from trapline_schema.manifest import Bursts, Manifest, Member, View
from trapline_train.runs.ensemble import Blend, Part

MEMBERS = (Member("network", View("whole", 8, 8)),)
FIRST = Manifest(
    ("elk", "fox", "owl"),
    (0.8, 0.1, 0.1),
    False,
    MEMBERS,
    unseen_labels=("fox", "owl"),
    bursts=Bursts(10, 5),
    versions={"keras": "3.1"},
)
SECOND = Manifest(
    ("Owl", "Fox", "Elk"),
    (0.1, 0.5, 0.4),
    False,
    MEMBERS,
    unseen_labels=("Owl",),
    says_unknown=False,
    category_ids={"Fox": "7"},
    bursts=Bursts(30, 3),
    versions={"keras": "3.2"},
)


def merge_manifests(manifests, weights):
    return Blend([Part(Path("run"), weight) for weight in weights]).merged(manifests)


@pytest.mark.parametrize("step", [1, -1])
def test_merged_manifest_does_not_depend_on_run_order(step):
    merged = merge_manifests([FIRST, SECOND][::step], [3, 1][::step])
    elk, fox, owl = merged.labels[::step]
    assert merged.unseen_labels == (owl,)
    assert dict(zip(merged.labels, merged.priors, strict=True)) == pytest.approx(
        {elk: 0.7, fox: 0.2, owl: 0.1}
    )
    assert merged.category_ids == {fox: "7"}
    assert (merged.says_unknown, merged.bursts) == (False, Bursts(30, 5))
    assert merged.versions == {"keras": "3.1, 3.2"}


def test_conflicting_category_ids_are_dropped():
    conflicting = replace(FIRST, category_ids={"fox": "1"})
    assert merge_manifests([conflicting, SECOND], [1, 1]).category_ids == {}


def test_single_run_keeps_its_manifest():
    manifest = replace(SECOND, review_below=0.6, average_frames="mean", time_limit_seconds=60)
    assert merge_manifests([manifest], [1]) == manifest
