"""A recipe is a TOML file: a built-in one from recipes/, or the user's own."""

import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from trapline_schema.errors import TraplineError
from trapline_schema.manifest import Averaging, Helper, LabelRule, Member, View
from trapline_schema.settings import (
    NOT_A_SETTING,
    parse_settings,
    require_non_negative,
    require_positive,
)

RECIPES = Path(__file__).parent
# The names of a run's networks, and of its head.
NETWORK, FINDER, NAMES, HEAD = "network", "finder", "names", "head"
# The sections that `section=true` and `section=false` enable and disable.
OPTIONAL_SECTIONS = ("head", "finder", "names")
SPELLINGS_KEY = "names.spellings"


@dataclass(frozen=True)
class Schedule:
    """How the learning rate changes.

    steps: `rates[k]` applies from epoch `from_epochs[k]`. cosine: a warm-up, then a decay.
    """

    kind: Literal["steps", "cosine"] = "cosine"
    from_epochs: tuple[int, ...] = (1,)
    rates: tuple[float, ...] = (0.001,)
    warmup_batches: int = 600
    peak: float = 1e-4
    final: float = 1e-6

    def __post_init__(self) -> None:
        starts = list(self.from_epochs)
        if len(starts) != len(self.rates) or starts[:1] != [1] or starts != sorted(starts):
            raise TraplineError("from_epochs must rise from 1, with one of rates for each")
        if min(*self.rates, self.peak, self.final, self.warmup_batches) < 0:
            raise TraplineError("a schedule's values cannot be negative")


@dataclass(frozen=True)
class Augmentation:
    """Random changes to tiles in training, as ImageDataGenerator takes them, in degrees."""

    flip: bool = True
    rotation: float = 0.0
    zoom: float = 0.0
    shift: float = 0.0
    shear: float = 0.0

    def __post_init__(self) -> None:
        require_non_negative(self, "rotation", "zoom", "shift", "shear")


@dataclass(frozen=True)
class Training:
    """How the network is fine-tuned.

    With no epochs the backbone stays frozen. `validation_frames` caps what is set aside.
    """

    epochs: int = 0
    batch_size: int = 16
    accumulation: int = 1
    optimizer: Literal["adam", "sgd"] = "adam"
    momentum: float = 0.9
    weight_decay: float = 0.0
    dropout: float = 0.0
    order: Literal["random", "seasons"] = "random"
    keep: Literal["last", "best"] = "last"
    validation_frames: int | None = None
    mixed_precision: bool = True
    save_every_seconds: float = 120.0
    schedule: Schedule = Schedule()
    augmentation: Augmentation = Augmentation()

    def __post_init__(self) -> None:
        require_positive(self, "batch_size", "accumulation")
        require_non_negative(self, "weight_decay", "validation_frames", "save_every_seconds")
        if not 0 <= self.momentum <= 1:
            raise TraplineError(f"momentum must be from 0 to 1, not {self.momentum!r}")
        if self.epochs < 0 or not 0 <= self.dropout < 1:
            raise TraplineError("epochs cannot be negative, and dropout must be from 0 to under 1")
        if self.keep == "best" and self.validation_frames == 0:
            raise TraplineError("the best epoch cannot be kept without validation frames")


@dataclass(frozen=True)
class HeadSettings:
    """How the head is fitted.

    The first six weigh a kind of evidence against the crops, and 0 leaves it out. With a finder,
    its summary takes the whole frame's place. `landmarks` is the most training bursts that are kept
    to compare others with.
    """

    whole_frame: float = 0.4
    finder_summary: float = 0.6
    finder: float = 0.5
    motion: float = 0.3
    time_of_day: float = 0.1
    detector: float = 0.5
    names: bool = True
    neighbours: bool = True
    same_camera: bool = True
    new_species: bool = True
    ridge: float = 0.2
    landmarks: int = 2048

    def __post_init__(self) -> None:
        require_positive(self, "ridge", "landmarks")
        require_non_negative(
            self, "whole_frame", "finder_summary", "finder", "motion", "time_of_day", "detector"
        )


@dataclass(frozen=True)
class FinderSettings:
    """The animal finder. `weights` is a file in place of the built-in one.

    With `learn`, it is refitted to the data's own boxes where that makes it better.
    """

    backbone: str = "dinov2-small"
    width: int = 336
    height: int = 252
    weights: str | None = None
    learn: bool = True

    @property
    def view(self) -> View:
        return View("whole", self.width, self.height)


@dataclass(frozen=True)
class NameSettings:
    """Knowing species by name. `weights` is a folder with SigLIP's files, in place of a download.

    Crops are `side` pixels wide, or `side_alone` if some label has no training examples. A user's
    `side` applies in both cases, unless they also set `side_alone`.
    `spellings` has plain English for labels that are not.
    """

    side: int = 160
    side_alone: int = 224
    weights: str | None = None
    spellings: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Recipe:
    name: str
    backbone: str
    view: View
    weights: str | None = None
    training: Training = Training()
    head: HeadSettings | None = None
    finder: FinderSettings | None = None
    names: NameSettings | None = None
    average_frames: Averaging = "class-aware"
    labels_by: LabelRule = "sequence"
    # Other boxes are looser than a detector's and gain less from detail. It limits a user's
    # view.width or view.height only if they set this key too. 0 is no limit.
    max_side_without_detections: int | None = None
    # The dotted keys that the user set, in a recipe file or with --set.
    overrides: tuple[str, ...] = field(default=(), compare=False, metadata=NOT_A_SETTING)

    def to_dict(self) -> dict[str, Any]:
        """Return the settings, as run records and manifests store them."""
        return {key: value for key, value in asdict(self).items() if key != "overrides"}

    def _has_precedence(self, key: str, conditional_key: str) -> bool:
        return key in self.overrides and conditional_key not in self.overrides

    def for_frames(self, frames: pd.DataFrame) -> "Recipe":
        return self if frames["boxes"].notna().any() else self.without_detections()

    def without_detections(self) -> "Recipe":
        if not (max_side := self.max_side_without_detections):
            return self
        width, height = (
            side
            if self._has_precedence(key, "max_side_without_detections")
            else min(side, max_side)
            for key, side in (("view.width", self.view.width), ("view.height", self.view.height))
        )
        return replace(self, view=replace(self.view, width=width, height=height))

    def for_labels_without_examples(self) -> "Recipe":
        if not self.names or self._has_precedence("names.side", "names.side_alone"):
            return self
        return replace(self, names=replace(self.names, side=self.names.side_alone))

    @property
    def uses_boxes(self) -> bool:
        return self.view.kind != "whole" or self.head is not None

    @property
    def finder_backbone_weights(self) -> str | None:
        """The user's file of weights, if the finder is built on the backbone that it is for."""
        return self.weights if self.finder and self.finder.backbone == self.backbone else None

    def member(self) -> Member:
        """The networks of a run of this recipe, under their names in its folder."""
        finder = Helper(FINDER, self.finder.view) if self.finder else None
        names = None
        if self.names:
            side = self.names.side
            names = Helper(NAMES, replace(self.view, kind="subjects", width=side, height=side))
        return Member(NETWORK, self.view, HEAD if self.head else None, finder=finder, names=names)

    def __post_init__(self) -> None:
        require_non_negative(self, "max_side_without_detections")
        if self.names and not self.head:
            raise TraplineError("[names] needs a [head]")
        if not self.head and not self.training.epochs:
            raise TraplineError("a recipe without a [head] needs at least one epoch")
        if not self.head and self.view.kind == "subjects":
            raise TraplineError("the view 'subjects' needs a [head]")
        if self.head and self.training.validation_frames == 0:
            raise TraplineError("a [head] on a fine-tuned network needs validation frames")


def is_custom_backbone(name: str) -> bool:
    """Whether `name` is a user's `module:ATTRIBUTE`."""
    return ":" in name


def load_recipe(name: str, changes: Sequence[str] = ()) -> Recipe:
    """Read a built-in recipe or a file, with changes such as `view.width=256`."""
    path = find_file(name, RECIPES, "recipe")
    layers = _read_layers(path)
    file_keys = [] if path.parent == RECIPES else _list_file_overrides(layers)
    change_keys = list_change_keys(changes)
    values = _merge_layers([{"name": path.stem}, *layers], list(map(_parse_change, changes)))
    # Disabling a section with --set overrides the file's keys in that section.
    disabled_sections = {key for key in change_keys if values.get(key) is False}
    file_keys = [key for key in file_keys if key.partition(".")[0] not in disabled_sections]
    overrides = tuple(dict.fromkeys(file_keys + change_keys))
    # A user's own backbone is tried alone, with nothing downloaded, unless they ask for more.
    if is_custom_backbone(str(values.get("backbone"))):
        requested_sections = {key.partition(".")[0] for key in overrides}
        values |= dict.fromkeys({"finder", "names"} - requested_sections, False)
    return replace(parse_settings(Recipe, values, f"Recipe {name}"), overrides=overrides)


def list_change_keys(changes: Sequence[str]) -> list[str]:
    """Return the dotted keys that `KEY=VALUE` changes set."""
    return [key for change in changes for key, _ in _flatten_settings(_parse_change(change))]


def find_file(name: str, built_in: Path, kind: str) -> Path:
    names = sorted(path.stem for path in built_in.glob("*.toml"))
    if name in names:
        return built_in / f"{name}.toml"
    if not Path(name).is_file():
        raise TraplineError(
            f"There is no {kind} {name!r}. Name a file or one of {', '.join(names)}."
        )
    return Path(name)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise TraplineError(f"{path} is not valid UTF-8 TOML: {error}") from None


def _read_layers(path: Path) -> list[dict[str, Any]]:
    """Return the values of the recipes that `path` is based on, and last its own."""
    values = read_toml(path)
    if values.get("name", path.stem) != path.stem:
        raise TraplineError(f"{path}: name is the file's stem, and cannot be {values['name']!r}.")
    if (base := values.pop("based_on", None)) is None:
        return [values]
    if not (RECIPES / f"{base}.toml").is_file():
        raise TraplineError(f"{path}: based_on must name a built-in recipe, not {base!r}.")
    return [*_read_layers(RECIPES / f"{base}.toml"), values]


def _list_file_overrides(layers: Sequence[dict[str, Any]]) -> list[str]:
    """Return the keys of a user's file, except the [training] values of a copy of default.toml."""
    copied = {} if layers[1:] else {"training": read_toml(RECIPES / "default.toml")["training"]}
    copied_items = list(_flatten_settings(copied))
    return [key for key, value in _flatten_settings(layers[-1]) if (key, value) not in copied_items]


def _flatten_settings(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each dotted key and its value. An empty optional section is a value: it enables it."""
    for name, value in values.items():
        key = prefix + name
        if not isinstance(value, dict) or (key in OPTIONAL_SECTIONS and not value):
            yield key, value
        else:
            yield from _flatten_settings(value, f"{key}.")


def _merge_layers(
    file_layers: Sequence[dict[str, Any]], change_layers: Sequence[dict[str, Any]]
) -> dict[str, Any]:
    """Merge values in order. Enabling or disabling an optional section keeps its values.

    Setting a key enables its section, unless `section=false` is among the `change_layers`.
    """
    values: dict[str, Any] = {}
    is_enabled: dict[str, bool] = {}
    for layers in (file_layers, change_layers):
        switches: dict[str, bool] = {}
        for key, value in (item for layer in layers for item in layer.items()):
            if key in OPTIONAL_SECTIONS and isinstance(value, bool):
                is_enabled[key] = switches[key] = value
                value = {}
            elif key in OPTIONAL_SECTIONS:
                is_enabled[key] = layers is file_layers or switches.get(key, True)
            values = _merged(values, {key: value})
    return values | {key: False for key, enabled in is_enabled.items() if not enabled}


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _merged(base.get(key), value) for key, value in changes.items()}


def _parse_change(change: str) -> Any:
    key, equals, text = change.partition("=")
    if not equals:
        raise TraplineError(f"{change!r} should be KEY=VALUE, such as view.width=256.")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:  # A shell has already taken the quotes off text.
        value = text
    for part in reversed(key.strip().split(".")):
        value = {part: value}
    return value
