"""Pretrained networks. Each module here lists its own in a `BACKBONES` dictionary."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import keras

from trapline_schema.errors import TraplineError
from trapline_train.checkpoints import Tensors, read_checkpoint, weighted_layers
from trapline_train.finite import all_finite


@dataclass(frozen=True)
class Backbone:
    """A pretrained network without its last layer.

    `features` maps a batch of 0..255 RGB images to one vector each.

    `port` copies the tensors of the Hugging Face repository `checkpoint` into that model. The
    built-in ones' commits are in revisions.toml; a user's own may name one as `revision`.

    A backbone without `port` must set `initial_weights`: to "features" if `features` loads
    pretrained weights itself, or to "random" to train from scratch.
    """

    features: Callable[[Any], Any]
    checkpoint: str | None = None
    port: Callable[[keras.Model, Tensors], None] | None = None
    revision: str | None = None
    # For the finder: cuts that model down to one that yields a vector and a grid of patches.
    patches: Callable[[keras.Model], keras.Model] | None = None
    initial_weights: Literal["port", "features", "random"] = "port"

    def validate_weight_source(self, weights: str | None) -> None:
        """Raise TraplineError unless the declared weights, or the file `weights`, are loaded."""
        if self.port:
            if self.initial_weights != "port":
                raise TraplineError(
                    f"The backbone has a port, so initial_weights={self.initial_weights!r} "
                    "has no effect. Remove one of the two."
                )
        elif self.checkpoint:
            raise TraplineError(
                f"The backbone has checkpoint={self.checkpoint!r} but no port to load it, so its "
                "weights would be random. Set port, e.g. trapline_train.checkpoints.port_by_name."
            )
        elif weights:
            raise TraplineError(
                f"weights (--weights) has no effect: the backbone has no port to load {weights}."
            )
        elif self.initial_weights not in ("features", "random"):
            raise TraplineError(
                "The backbone has no port, so its weights would be random. Set checkpoint and "
                'port; or initial_weights="features" if its features function loads pretrained '
                'weights; or initial_weights="random" to accept random ones.'
            )

    def build(self, height: int, width: int) -> keras.Model:
        pixels = keras.Input((height, width, 3), dtype="uint8", name="pixels")
        model = keras.Model(pixels, self.features(pixels))
        for layer in weighted_layers(model):
            if isinstance(layer, keras.layers.BatchNormalization):
                # Keras' 0.99 leaves stale statistics after a short training; this is PyTorch's.
                layer.momentum = 0.9
        return model

    def fetch(self, weights: str | None) -> Tensors:
        self.validate_weight_source(weights)
        if not (self.checkpoint or weights):
            return {}
        return read_checkpoint(self.checkpoint or "", self.revision, weights)

    def pretrained(self, height: int, width: int, weights: str | None = None) -> keras.Model:
        model, tensors = self.build(height, width), self.fetch(weights)
        if self.port:
            initial_sums = _sum_weights(model)
            try:
                self.port(model, tensors)
            except (KeyError, ValueError) as error:
                raise TraplineError(
                    f"{weights or 'The download'} is not a checkpoint like {self.checkpoint}: "
                    f"a tensor is missing or has another shape ({error})"
                ) from None
            if not all_finite(model.get_weights()):
                raise TraplineError(f"{weights or self.checkpoint} has NaN or infinite weights.")
            if initial_sums and _sum_weights(model) == initial_sums:
                raise TraplineError("The backbone's port set no weights, so they are still random.")
        return model


def _sum_weights(model: keras.Model) -> list[float]:
    return [float(variable.numpy().sum()) for variable in model.weights]


def built_in_backbones() -> dict[str, Backbone]:
    known: dict[str, Backbone] = {}
    for module in pkgutil.iter_modules(__path__):
        known |= getattr(importlib.import_module(f"{__name__}.{module.name}"), "BACKBONES", {})
    return known


def find_backbone(name: str) -> Backbone:
    """Look up a built-in name, or import the user's own `module:ATTRIBUTE`."""
    if ":" in name:
        try:
            own = pkgutil.resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            raise TraplineError(f"Cannot import the backbone {name}: {error}") from None
        if not isinstance(own, Backbone):
            raise TraplineError(f"backbone={name} must be a Backbone, not {type(own).__name__}.")
        return own
    known = built_in_backbones()
    if name not in known:
        raise TraplineError(f"There is no backbone {name!r}. Choose from {', '.join(known)}.")
    return known[name]
