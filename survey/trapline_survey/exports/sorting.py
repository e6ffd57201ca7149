"""Copying photos into folders by label and camera, with their labels in XMP sidecars."""

import filecmp
import os
import shutil
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from xml.sax.saxutils import escape

import pandas as pd

from trapline.io.files import atomic_path, locate
from trapline.system.console import log
from trapline.system.progress import Progress
from trapline_schema.errors import TraplineError, name_some
from trapline_survey.file_names import safe_names
from trapline_survey.survey import Survey
from trapline_train.datasets.content_hash import NO_HASH, compute_content_hash

_SIDECAR = """\
<?xml version="1.0" encoding="UTF-8"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="trapline">
 <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
  <rdf:Description rdf:about="" xmlns:dc="http://purl.org/dc/elements/1.1/"
    xmlns:digiKam="http://www.digikam.org/ns/1.0/" xmlns:lr="http://ns.adobe.com/lightroom/1.0/">
   <digiKam:TagsList><rdf:Seq>{slashed}</rdf:Seq></digiKam:TagsList>
   <lr:hierarchicalSubject><rdf:Bag>{barred}</rdf:Bag></lr:hierarchicalSubject>
   <dc:subject><rdf:Bag>{plain}</rdf:Bag></dc:subject>
  </rdf:Description>
 </rdf:RDF>
</x:xmpmeta>
"""
_TOOLKIT_ATTRIBUTE = b'x:xmptk="trapline"'
# The two signs that part a tag's levels, and what XML cannot hold.
_NOT_IN_A_TAG = {ord("/"): "-", ord("|"): "-", **dict.fromkeys([*range(32), 0xFFFE, 0xFFFF], " ")}
# File systems allow 255 bytes. The temporary file of a sidecar adds 20 to its image's name.
_MAX_NAME_BYTES = 235


def sort_photos(
    survey: Survey,
    out: Path,
    link: bool,
    with_people: bool,
    only_checked: bool,
    with_unchecked: bool = False,
) -> str:
    """Add what `out` lacks, remove earlier copies of flagged images, and return a summary."""
    cards, out = survey.snapshot.folder.resolve(), out.resolve()
    if out.is_relative_to(cards):
        raise TraplineError(
            f"{out} is among the cards, and would be counted as a camera. Name another."
        )
    every = survey.sightings
    requested = every[every["checked"] | (not only_checked)]
    is_withheld = survey.people.mark_withheld(with_people, with_unchecked)
    is_withheld = is_withheld & survey.images.index.isin(requested.index)
    seen = requested[~is_withheld[requested.index]]
    seen = seen.join(survey.images[["file_name", "camera", "station"]])
    folders, cameras = (
        safe_names(every["label"].unique()),
        safe_names(survey.images["camera"].unique()),
    )
    tags = _tags_by_photo(seen)
    added, missing, placed, old_tags = 0, [], set(), []
    with Progress("Sorting", len(seen)) as progress:
        for each in seen.itertuples():
            progress.advance(1)
            if not (source := locate(survey.snapshot.path(each.Index))).is_file():
                missing.append(each.file_name)
                continue
            # Cards reuse file names, so the folders below the camera go into the name.
            name = (
                each.file_name.removeprefix(f"{each.camera}/").replace("/", "_").replace("\\", "_")
            )
            wanted = out / folders[each.label] / cameras[each.camera] / name[-180:].lstrip(".")
            target = next(p for p in _spellings(wanted) if p not in placed and _may_hold(p, source))
            if not target.exists():
                _place(source, target, link)
                added += 1
            sidecar, text = target.with_name(f"{target.name}.xmp"), _sidecar(tags[each.Index])
            if not os.path.lexists(sidecar):
                with atomic_path(sidecar) as draft:
                    draft.write_bytes(text)
            elif sidecar.read_bytes() != text:
                old_tags.append(sidecar)
            placed.add(target)
    removed_count = 0 if with_people else _remove_flagged_copies(survey, out, placed)
    if missing:
        if not placed:
            raise TraplineError(f"None of the photos is in {cards}. Is its disk unplugged?")
        log.warning("Not found, so not sorted: %s.", name_some(missing))
    earlier = (path.with_suffix("") for path in out.glob("*/*/*.xmp"))
    if outdated := [*(path for path in earlier if path not in placed), *old_tags]:
        log.warning(
            "An earlier sort left these, and the survey now says otherwise: %s. They are "
            "not overwritten or deleted, so sort into a new folder to be rid of them.",
            name_some(outdated, 3),
        )
    sentences = [
        f"{'Linked' if link else 'Copied'} {added:,} files into {out}, and "
        f"{len(placed) - added:,} were there already. {(~seen['checked']).sum():,} have unchecked "
        "labels.",
        survey.people.describe_withheld(is_withheld, ("--with-people", "--with-unchecked")),
    ]
    if removed_count:
        sentences.append(f"Removed {removed_count:,} earlier files that may show people.")
    return " ".join(filter(None, sentences))


def _remove_flagged_copies(survey: Survey, output_directory: Path, current_paths: set[Path]) -> int:
    """Remove the files that an earlier sort made of flagged images, and return their number.

    Raise TraplineError for those whose removal could lose data.
    """
    removed_count, kept_paths = 0, []
    for path, row in _find_flagged_copies(survey, output_directory, current_paths):
        source, sidecar = locate(survey.snapshot.path(row)), path.with_name(f"{path.name}.xmp")
        is_redundant = path.is_symlink() or (
            source.is_file()
            and not path.samefile(source)
            and filecmp.cmp(path, source, shallow=False)
        )
        if is_redundant and sidecar.is_file():
            path.unlink()
            if _TOOLKIT_ATTRIBUTE in sidecar.read_bytes():  # A program that edits it replaces this.
                sidecar.unlink()
            removed_count += 1
        else:
            kept_paths.append(path)
    if kept_paths:
        raise TraplineError(
            f"The other files are sorted, but these in {output_directory} may show people: "
            f"{name_some(kept_paths)}. They were not removed, because they are not unchanged "
            "copies that `sort` made of an available original. Remove them, or pass a new --out."
        )
    return removed_count


def _find_flagged_copies(
    survey: Survey, output_directory: Path, current_paths: set[Path]
) -> Iterator[tuple[Path, int]]:
    """Yield each other file under LABEL/CAMERA that is a flagged image, with that image's row."""
    snapshot, cards = survey.snapshot, survey.snapshot.folder.resolve()
    flagged = snapshot.photos[survey.people.is_flagged]
    suffixes = {Path(name).suffix.lower() for name in flagged["file_name"]}
    paths = [
        path
        for path in output_directory.glob("*/*/*")
        if path.suffix.lower() in suffixes
        and path not in current_paths
        and not path.parent.resolve().is_relative_to(cards)
    ]
    if not paths:
        return
    hashes = flagged["picture"].tolist()
    if "tail_hash" not in flagged:  # A snapshot of format 2 has no content hashes.
        hashes = [compute_content_hash(snapshot.path(row)) for row in flagged.index]
    row_by_hash = dict(zip(hashes, flagged.index, strict=True))
    row_by_hash.pop(NO_HASH, None)
    # A link whose target is away has no hash, and shows the image again when the target is back.
    row_by_source = {os.path.realpath(snapshot.path(row)): row for row in flagged.index}
    for path in paths:
        row = row_by_source.get(os.path.realpath(path))
        row = row_by_hash.get(compute_content_hash(str(path)), row)
        if row is not None:
            yield path, row


def _tags_by_photo(seen: pd.DataFrame) -> dict[int, dict[tuple[str, str], None]]:
    tags: dict[int, dict[tuple[str, str], None]] = {}
    for each in seen.itertuples():
        own = [("Species", each.label), ("Station", each.station)]
        own += [("Checked", "yes" if each.checked else "no")]
        own += [("Count", str(each.count))] if each.count and each.Index not in tags else []
        tags.setdefault(each.Index, {}).update(dict.fromkeys(own))
    return tags


def _spellings(path: Path) -> Iterator[Path]:
    """Yield `path` and its numbered alternatives, each cut at the front to `_MAX_NAME_BYTES`."""
    for number in count(1):
        name = f"{path.stem} ({number}){path.suffix}" if number > 1 else path.name
        yield path.with_name(name.encode()[-_MAX_NAME_BYTES:].decode(errors="ignore").lstrip("."))


def _may_hold(target: Path, source: Path) -> bool:
    return not os.path.lexists(target) or (target.is_file() and filecmp.cmp(target, source))


def _place(source: Path, target: Path, link: bool) -> None:
    if link:
        target.parent.mkdir(parents=True, exist_ok=True)
        target.symlink_to(source.resolve())
    else:
        with atomic_path(target) as draft:
            shutil.copyfile(source, draft)
            os.utime(draft, ns=(source.stat().st_atime_ns, source.stat().st_mtime_ns))


def _sidecar(tags: dict[tuple[str, str], None]) -> bytes:
    pairs = [(group, escape(name.translate(_NOT_IN_A_TAG))) for group, name in tags]
    slashed, barred = (
        "".join(f"<rdf:li>{sign.join(pair)}</rdf:li>" for pair in pairs) for sign in "/|"
    )
    plain = "".join(f"<rdf:li>{name}</rdf:li>" for group, name in pairs if group == "Species")
    return _SIDECAR.format(slashed=slashed, barred=barred, plain=plain).encode()
