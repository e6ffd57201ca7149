"""A model is a folder with a manifest: a run, one of its checkpoints, or a zip's model/."""

from dataclasses import dataclass
from pathlib import Path

from trapline.io.files import parse_versioned
from trapline.models.engines import keras_file, litert_file
from trapline_schema.manifest import FORMAT_VERSION, Manifest, Member
from trapline_schema.settings import parse_settings

MANIFEST, FOLDER_IN_ZIP = "manifest.json", "model"


@dataclass(frozen=True)
class Model:
    folder: Path
    manifest: Manifest

    def head_file(self, member: Member) -> Path:
        return self.folder / f"{member.head}.npz"

    def essential_files(self, member: Member) -> list[Path]:
        """What a member's answers depend on: its network, its head, and its helpers' networks."""
        head = [self.head_file(member)] if member.head else []
        helpers = [keras_file(self.folder, helper.network) for helper in member.helpers]
        return [keras_file(self.folder, member.network), *head, *helpers]

    def files(self) -> tuple[Path, ...]:
        """All that some engine may load."""
        found: list[Path] = []
        for member in self.manifest.members:
            found += self.essential_files(member)
            found += filter(Path.exists, (litert_file(self.folder, n) for n in member.networks))
        return tuple(dict.fromkeys(found))


def load_model(folder: Path) -> Model:
    """Open a model that this release wrote, as the zip does its own."""
    path = folder / MANIFEST
    stored = parse_versioned(path.read_bytes(), path, FORMAT_VERSION)
    return Model(folder.resolve(), parse_settings(Manifest, stored, path))
