"""Labels kept as keywords in images, videos or XMP sidecars, as digiKam and Lightroom do."""

import re
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
from PIL import Image, IptcImagePlugin

from trapline.io.clips import is_clip, read_video_xmp
from trapline.io.image_files import FORMATS
from trapline.system.progress import Progress
from trapline_schema.errors import TraplineError, name_some
from trapline_train.datasets.vocabulary import names_an_animal

_XMP_LISTS = ("hierarchicalSubject", "TagsList", "LastKeywordXMP", "subject")
_IPTC_KEYWORDS = (2, 25)
_USUAL_GROUP = "species"


def read_species(paths: pd.Series, group: str | None) -> pd.Series:
    """A row per photo and species, under the photo's index; no rows where there are no such tags.

    `Species|Leopard Cat` is the species `Leopard Cat` of the group `Species`.
    """
    found = []
    with Progress("Reading keywords", len(paths)) as progress:
        for row, path in paths.items():
            for keyword in _keywords(Path(path)):
                *groups, name = (part.strip() for part in re.split(r"[|/]", keyword))
                found.append((row, [each.casefold() for each in groups], name))
            progress.advance(1)
    tags = pd.DataFrame(found, columns=["row", "groups", "name"]).set_index("row")
    wanted = (group or _USUAL_GROUP).casefold()
    species = tags["name"][[wanted in groups for groups in tags["groups"]]]
    if len(species):
        return species.astype("str")
    groups = sorted({each[0] for each in tags["groups"] if each})
    if not group and not any(map(names_an_animal, tags["name"].unique())):
        return tags["name"][:0].astype("str")
    if not group and tags["name"].groupby(level=0).nunique().eq(1).all():
        return tags["name"].astype("str")
    if group or groups:
        raise TraplineError(
            f"The photos' keywords have no group {group or 'Species'!r}. Name the one that holds "
            f"the species with --column label=GROUP. The groups are {name_some(groups) or 'none'}."
        )
    return _likely_species(tags["name"].astype("str"))


def _likely_species(names: pd.Series) -> pd.Series:
    """Among plain keywords such as `fox`, `adult` and `night`, those that name an animal."""
    return names[names.isin([name for name in names.unique() if names_an_animal(name)])]


def _keywords(path: Path) -> list[str]:
    """A photo's keywords: its sidecar's, which are newer, or else its own."""
    for suffix in (f"{path.suffix}.xmp", f"{path.suffix}.XMP", ".xmp", ".XMP"):
        sidecar = path.with_name(path.stem + suffix)
        with suppress(OSError):
            if keywords := _from_xmp(sidecar.read_bytes()):
                return keywords
    with suppress(Exception):  # Metadata parsers raise almost any type on corrupt input.
        if is_clip(path):
            return _from_xmp(read_video_xmp(path))
        with Image.open(path, formats=FORMATS) as image:
            return _from_xmp(image.info.get("xmp", b"")) or _from_iptc(image)
    return []


def _from_xmp(packet: bytes) -> list[str]:
    try:
        root = ElementTree.fromstring(packet.strip(b"\0 \r\n"))
    except (ElementTree.ParseError, LookupError, ValueError):  # The last two: a bad encoding.
        return []
    for name in _XMP_LISTS:
        items = root.iterfind(f".//{{*}}{name}//{{*}}li")
        if keywords := [text for item in items if (text := (item.text or "").strip())]:
            return keywords
    return []


def _from_iptc(image: Image.Image) -> list[str]:
    values = (IptcImagePlugin.getiptcinfo(image) or {}).get(_IPTC_KEYWORDS, [])  # type: ignore[arg-type]
    listed = [values] if isinstance(values, bytes) else values
    return [value.decode(errors="replace") for value in listed]
