"""What a user asks of one training."""

from dataclasses import dataclass
from pathlib import Path

from trapline_train.datasets.dataset import Dataset
from trapline_train.machines.choice import THIS_MACHINE, Machines
from trapline_train.recipes.recipe import Recipe


@dataclass(frozen=True)
class Request:
    """One training. `on_top_of` is a run whose network replaces the recipe's backbone."""

    dataset: Dataset
    recipe: Recipe
    out: Path
    seed: int = 0
    holdout_seasons: tuple[str, ...] = ()
    holdout_locations: tuple[str, ...] = ()
    on_top_of: Path | None = None
    machines: Machines = THIS_MACHINE
