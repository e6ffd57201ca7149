"""How well the finder counts, on photos from a data set of which it saw none."""

import numpy as np

from benchmarks.measure import Bench, show
from benchmarks.new_cameras import held_out_finders
from trapline.imaging.finding import pack_boxes
from trapline.prediction.work import run_here
from trapline_survey.tally import distinct_animals
from trapline_train.datasets.reading import read_dataset
from trapline_train.finder.boxed_photos import drawn_edges
from trapline_train.finder.locating import locate_animals
from trapline_train.finder.weights import read_head
from trapline_train.recipes.recipe import load_recipe
from trapline_train.runs.pretrained import add_finder


def counting(bench: Bench) -> None:
    """As in a survey, a photo of an animal counts at least one."""
    dataset, rows = read_dataset(bench.samples / "serengeti-boxes"), []
    truth = drawn_edges(dataset).map(len)
    counts = {"Always 1": np.ones(len(truth))}
    for name in ("default", "fast"):
        recipe, run = load_recipe(name), bench.out / "counting"
        finder = held_out_finders(bench, recipe.finder)["serengeti"]
        add_finder(run, finder, read_head(finder), None)
        found = locate_animals(
            run, recipe.member().finder, dataset.source, dataset.frames, run_here
        )
        packed = np.stack([pack_boxes(each or ()) for each in found["boxes"][truth.index]])
        counts[f"`{name}`"] = distinct_animals(packed).sum(axis=1).clip(1)
    groups = {
        "All": truth > 0,
        "1": truth == 1,
        "2 to 4": truth.between(2, 4),
        "5 or more": truth > 4,
    }
    for name, own in counts.items():
        for title, among in groups.items():
            errors = (own - truth)[among]
            figures = (
                f"{errors.eq(0).mean():.0%}",
                f"{errors.abs().mean():.2f}",
                f"{errors.mean():+.2f}",
            )
            rows.append((name, title, str(among.sum()), *figures))
    show(("Counted by", "Animals", "Photos", "Exact", "Mean error", "Bias"), rows)
