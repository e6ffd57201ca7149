"""Resolving other programs' names to a survey's labels."""

import re
from difflib import get_close_matches
from pathlib import Path

from trapline.data.labels import UNKNOWN, get_generic_kind, label_key, label_kind
from trapline.system.console import log
from trapline_schema.errors import name_some
from trapline_survey.decisions.cells import read_labels
from trapline_survey.decisions.ledger import Decided
from trapline_survey.decisions.store import Labels

# SpeciesNet's `id;class;order;family;genus;species;common name`.
_LINEAGE = re.compile(r"(?:[^;]*;){5}(?P<epithet>[^;]*);(?P<name>[^;]*)")
# Names of a rank above the species, and tentative names such as `fox?`.
_IMPRECISE_NAME = re.compile(
    r"""(?ix)
    (other|(other|small|medium|large|wild)?[ _-]?(animal|mammal)|wildlife|vertebrate|carnivore)s?
    | animalia | mammalia | aves | reptilia | amphibia | carnivora | rodentia | lagomorpha
    | chiroptera | ((cet)?artio|perisso)dactyla | [a-z]+(idae|inae|iformes)
    | .+[ _-](family|order|class|genus|species|spp?\.?)
    | (unknown|unidentified|unidentifiable|unid|unk)[ ._-].+ | .+[ _-](unknown|unidentified)
    | .+\?
    """
)
_MIN_SIMILARITY = 0.8
_MAX_LISTED_NAMES = 50


class NameResolver:
    """Resolves cells against a survey's labels, and records the names that match none of them."""

    def __init__(self, decided: Decided) -> None:
        labels = map(decided.spelling, (*decided.snapshot.chances, *decided.labels))
        self._labels_by_key = {label_key(label): label for label in labels}
        self._known_keys = decided.known_keys | self._labels_by_key.keys()
        self._generic_labels = {
            get_generic_kind(label): label for label in self._labels_by_key.values()
        }
        self._new_labels_by_key: dict[str, str] = {}
        self._imprecise_names: set[str] = set()
        self._cache: dict[str, tuple[Labels, list[str]]] = {}

    def resolve_cell(self, cell: str) -> tuple[Labels, list[str]]:
        """The labels in `cell`, and the imprecise names among them that became `unknown`."""
        if cell not in self._cache:
            self._cache[cell] = self._parse_cell(cell)
        return self._cache[cell]

    def _parse_cell(self, cell: str) -> tuple[Labels, list[str]]:
        lineage = _LINEAGE.fullmatch(cell)
        is_higher_taxon = bool(lineage and not lineage["epithet"].strip())
        text = lineage["name"] if lineage else cell
        return self.resolve_labels(read_labels(text, self._known_keys), is_higher_taxon)

    def resolve_labels(
        self, names: Labels, is_higher_taxon: bool = False
    ) -> tuple[Labels, list[str]]:
        """As `resolve_cell`, for `names` that are already parsed."""
        labels: Labels = {}
        replaced_names = []
        for name, count in names.items():
            label = self._resolve_name(name, is_higher_taxon)
            labels[label] = (labels.get(label) or 0) + (count or 0) or None
            if label == UNKNOWN and name != UNKNOWN:
                replaced_names.append(name)
        self._imprecise_names.update(replaced_names)
        return labels, replaced_names

    def _resolve_name(self, name: str, is_higher_taxon: bool) -> str:
        key = label_key(name)
        if key in self._known_keys or name == UNKNOWN:
            return self._labels_by_key.get(key, name)
        if kind := get_generic_kind(key) or get_generic_kind(key.removesuffix("s")):
            return self._generic_labels.get(kind, kind)
        if label_kind(name) == "animal" and (is_higher_taxon or _IMPRECISE_NAME.fullmatch(name)):
            return UNKNOWN
        return self._new_labels_by_key.setdefault(key, name)

    def log_unmatched_names(self, path: Path) -> None:
        if self._imprecise_names:
            log.warning(
                "%s has names that identify no species: %s. A person's are imported as %r, with "
                "the name in the note; a model's are skipped.",
                path,
                name_some(sorted(self._imprecise_names), _MAX_LISTED_NAMES),
                UNKNOWN,
            )
        if self._new_labels_by_key:
            log.warning(
                "%s has names that match no label of the survey, and are new labels: %s.",
                path,
                name_some(sorted(self._new_labels_by_key.values()), _MAX_LISTED_NAMES),
            )
        candidates = dict(self._labels_by_key)
        for key, name in self._new_labels_by_key.items():
            for match in get_close_matches(key, candidates, 1, _MIN_SIMILARITY):
                log.warning(
                    "%r may be a misspelling of %r. If so, rename it in `trapline review`.",
                    name,
                    candidates[match],
                )
            candidates[key] = name
