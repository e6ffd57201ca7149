"""A pass is one network's turn at the frames, with the networks that help it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from trapline.arrays import Floats
from trapline.imaging.views import Tile
from trapline.models.engines import Engine, open_engine
from trapline.prediction.searching import Finder
from trapline_schema.manifest import Member, View


@dataclass(frozen=True)
class Pass:
    """One network's turn at the frames. A pass that is `pooled` yields features by burst."""

    engine: Engine
    view: View
    mirrored: bool = False
    pooled: bool = False
    finder: Finder | None = None
    # The pass that describes the best crop as captions are described.
    names: "Pass | None" = None

    @property
    def width(self) -> int:
        return self.engine.shapes[0][-1]

    def run(self, tiles: Sequence[Tile]) -> Floats:
        """The network's first output, a row for each tile."""
        if not tiles:
            return np.zeros((0, self.width), np.float32)
        images = np.stack([tile.pixels for tile in tiles])
        return self.engine(images[:, :, ::-1].copy() if self.mirrored else images)[0]


def open_passes(
    folder: Path, wanted: Sequence[tuple[Member, bool]], use_gpu: bool = True
) -> list[Pass]:
    """A pass for each member, mirrored or not. A network that several use is loaded once."""

    @cache
    def engine(network: str) -> Engine:
        return open_engine(folder, network, use_gpu)

    passes = []
    for member, mirrored in wanted:
        finder, names = None, None
        if member.finder:
            finder = Finder(engine(member.finder.network), member.finder.view)
        if member.names:
            names = Pass(engine(member.names.network), member.names.view, mirrored)
        own = engine(member.network)
        passes.append(Pass(own, member.view, mirrored, bool(member.head), finder, names))
    return passes
