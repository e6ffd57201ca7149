"""Spelling a label out in the words that a caption would use."""

import re
from collections.abc import Mapping
from pathlib import Path

from trapline.data.labels import label_key, label_name
from trapline_schema.errors import TraplineError

MOST_LABELS = 2000
# Those of the Serengeti's 54 labels that are not plain English, or that mean less than they should.
_SPELLED_OUT = {
    "batearedfox": "bat-eared fox",
    "buffalo": "African buffalo",
    "cattle": "cow",
    "dikdik": "dik-dik antelope",
    "duiker": "duiker antelope",
    "eland": "eland antelope",
    "gazellegrants": "Grant's gazelle",
    "gazellethomsons": "Thomson's gazelle",
    "guineafowl": "guinea fowl",
    "honeybadger": "honey badger",
    "hyenaspotted": "spotted hyena",
    "hyenastriped": "striped hyena",
    "insectspider": "insect or spider",
    "koribustard": "kori bustard",
    "lionfemale": "lioness",
    "lionmale": "male lion with a mane",
    "monkeyvervet": "vervet monkey",
    "otherbird": "bird",
    "reedbuck": "reedbuck antelope",
    "reptiles": "reptile",
    "rodents": "rodent",
    "secretarybird": "secretary bird",
    "serval": "serval cat",
    "steenbok": "steenbok antelope",
    "topi": "topi antelope",
    "wildcat": "wild cat",
    "zorilla": "striped polecat",
}


def spell_out(label: str, spellings: Mapping[str, str]) -> str:
    """The user's spelling, else a built-in one, else the label's words: `Red_Fox2` is "Red Fox"."""
    own = {label_key(name): words for name, words in spellings.items()}
    words = re.sub(r"[\d_.]+|(?<=[a-z])(?=[A-Z])", " ", label)
    return (
        (_SPELLED_OUT | own).get(label_key(label)) or " ".join(words.split()).strip("- ") or label
    )


def read_names(path: Path) -> dict[str, str]:
    """Read a label a line, each alone or as `label = its name in plain English`."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeError:
        raise TraplineError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    found: dict[str, tuple[str, str]] = {}
    for number, line in enumerate(lines, 1):
        label, _, words = (" ".join(part.split()) for part in line.partition("="))
        if label.startswith("#") or not (label or words):
            continue
        if not label or re.search(r"[\t;]|,.*,", line.partition("=")[0].strip()):
            raise TraplineError(f"{path}, line {number}: expected one label, not {line!r:.80}.")
        first_label, first_words = found.get(label_key(label), (label_name(label), ""))
        if first_words and words and words != first_words:
            raise TraplineError(
                f"{path}, line {number}: {label!r} is both {first_words!r} and {words!r}."
            )
        found[label_key(label)] = first_label, first_words or words
    if not 0 < len(found) <= MOST_LABELS:
        raise TraplineError(f"{path} must name from 1 to {MOST_LABELS:,} labels, one on each line.")
    return dict(found.values())
