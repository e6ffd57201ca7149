"""The spelling of labels, and the vocabulary of labels that are not species."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import takewhile

import pandas as pd

EMPTY, PERSON, VEHICLE, UNKNOWN = "empty", "person", "vehicle", "unknown"
ID_COLUMN = "seq_id"

# Set after a label that would otherwise have the name of the id column beside it.
_COLUMN_MARK = " (label)"
_WORDS_FOR_EMPTY = ("blank", "nothing", "nothinghere", "noanimal", "noanimals", "falsetrigger")
# Keys that stand for a whole kind. Like `label_key`, they are part of a stored run's identity,
# so a new word belongs in `_KEYS_BY_KIND`.
_GENERIC_KEYS = {
    EMPTY: EMPTY,
    **dict.fromkeys((PERSON, "human", "people", "homosapiens"), PERSON),
    **dict.fromkeys((VEHICLE, "car"), VEHICLE),
}
# Whole labels, as singular `label_key`s, in English and in the languages of other tools' exports.
_KEYS_BY_KIND = {
    EMPTY: """empty blank none nil nodetection nowildlife nospecies nothingthere nothingvisible
        noanimalpresent noanimalspresent emptyimage emptyframe emptyphoto blankimage falsetrigger
        falsepositive falsedetection falsealarm misfire ghost vegetation wind background
        vide leer vacío vacio vacía vacia vuoto vazio leeg""",
    PERSON: """man men woman women child children runner crew team setup camerasetup
        setuppickup humain humano humana mensch menschen mens umano uomo persona personne pessoa""",
    VEHICLE: """auto bus van jeep quad quadbike boat véhicule vehicule fahrzeug vehículo vehiculo
        veicolo veículo voertuig""",
    UNKNOWN: """unknown unk unkn unsure notsure uncertain unclear undefined undetermined
        indeterminate unid unidentified unidentifiable notidentifiable notidentified unrecognizable
        unrecognisable unclassified unclassifiable unknownspecies unknownanimal unidentifiedanimal
        unidentifiedspecies unidentifiableanimal dontknow don'tknow canttell can'ttell cannottell
        noid nocvresult nocvneeded ? ?? ??? indéfini indefini inconnu unbekannt undefiniert
        unbestimmt desconocido indefinido indeterminado indeterminato sconosciuto onbekend""",
}
_KIND_BY_KEY = {key: kind for kind, keys in _KEYS_BY_KIND.items() for key in keys.split()}
# Nouns that decide the kind as a label's last word: `park ranger`, but not `Hunter's hartebeest`.
_NOUNS_BY_KIND = {
    PERSON: """hiker walker jogger pedestrian cyclist biker rider skier staff ranger researcher
        volunteer technician worker fieldworker visitor tourist hunter poacher herder farmer
        trapper""",
    VEHICLE: "vehicle car truck lorry tractor motorcycle motorbike bike bicycle atv snowmobile",
}
_KIND_BY_NOUN = {noun: kind for kind, nouns in _NOUNS_BY_KIND.items() for noun in nouns.split()}
# These mean a person anywhere in a label, as in Wildlife Insights' `Human-Camera Trapper`.
_PERSON_WORDS = frozenset((PERSON, "persons", "people", "human", "humans", "homo"))
_NEGATIONS = frozenset(("no", "non", "not", "without"))


def label_key(spelling: str) -> str:
    """What spellings of one label have in common, such as `mountain_lion` and `Mountain Lion.`"""
    folded = unicodedata.normalize("NFKC", spelling.removesuffix(_COLUMN_MARK)).casefold()
    key = re.sub(r"[\s\0_-]", "", folded).rstrip(".") or folded
    return EMPTY if key in _WORDS_FOR_EMPTY else key


def label_name(spelling: str) -> str:
    if label_key(spelling) == EMPTY:
        return EMPTY
    return unicodedata.normalize("NFC", spelling.removesuffix(_COLUMN_MARK))


def label_columns(labels: Iterable[str]) -> list[str]:
    """The labels as the headings of a table that also has an id column."""
    id_key = label_key(ID_COLUMN)
    return [label + _COLUMN_MARK if label_key(label) == id_key else label for label in labels]


def merge_spellings(table: pd.DataFrame) -> pd.DataFrame:
    """One column per label, under its first spelling, with the highest of its columns' values."""
    keys = table.columns.map(label_key)
    merged = table.loc[:, ~keys.duplicated()].rename(columns=label_name)
    for key in keys[keys.duplicated()].unique():
        merged.isetitem(keys.unique().get_loc(key), table.loc[:, keys == key].max(axis=1))
    return merged


def label_kind(label: str) -> str:
    """`empty`, `person`, `vehicle`, `unknown` or, for wildlife, `animal`.

    Labels of one kind remain distinct labels: only `label_key` merges spellings.
    """
    key = label_key(label)
    for form in (key, key.removesuffix("s")):
        if kind := _GENERIC_KEYS.get(form) or _KIND_BY_KEY.get(form) or _KIND_BY_NOUN.get(form):
            return kind
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label).casefold())
    # A negation applies to what follows it: `Human non-staff` is a person, `non-human` is not.
    words = list(takewhile(lambda word: word not in _NEGATIONS, words))
    if not words:
        return "animal"
    if not _PERSON_WORDS.isdisjoint(words):
        return PERSON
    if words[0] == VEHICLE:
        return VEHICLE
    return _KIND_BY_NOUN.get(words[-1].removesuffix("s"), "animal")


def get_generic_kind(label: str) -> str | None:
    """The kind that `label` covers entirely: `person` for `human`, but None for `hiker`."""
    return _GENERIC_KEYS.get(label_key(label))


def is_wildlife(labels: pd.Series) -> pd.Series:
    return labels.isin([name for name in labels.dropna().unique() if label_kind(name) == "animal"])


def category_numbers(ids: pd.Series) -> pd.Series:
    """Tidy numeric ids: a spreadsheet writes the category 2 as 2.0."""
    return ids.str.replace(r"^(\d+)[.,]0*$", r"\1", regex=True)
