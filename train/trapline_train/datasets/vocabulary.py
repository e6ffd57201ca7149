"""Guessing from a name alone whether a folder or a keyword stands for a species or for a place."""

import re

from trapline.data.camera_names import is_made_by_camera
from trapline_train.datasets.cameras import is_date
from trapline_train.datasets.serengeti import SERENGETI_LABELS

_GENERA = {
    *"""alces canis capreolus cervus felis lepus martes meles mustela odocoileus panthera procyon
    sciurus sus ursus vulpes""".split()  # noqa: SIM905
}
_ANIMALS = {
    *_GENERA,
    *SERENGETI_LABELS,
    *"""agouti animal antelope anteater ape armadillo badger bandicoot bear beaver binturong bird
    bison blank boar bobcat bongo brocket bushpig camel capybara car caribou cassowary cat chamois
    chicken chimpanzee chipmunk chital coati colobus cougar cow coyote coypu crane crow curassow
    deer dhole dingo dog donkey dove duck eagle echidna elk emu fisher fox frog gaur gazelle gemsbok
    gibbon goat goose gorilla grouse hawk hedgehog heron hippo hog horse human hyaena hyena ibex
    iguana insect jaguar jaguarundi kangaroo kiwi koala kudu langur lemur lion lizard lynx macaque
    magpie margay marmot marten meerkat mink monkey moose mouflon mouse muntjac muskrat nutria nyala
    ocelot opossum orangutan oryx otter owl paca panda pangolin peccary people person pheasant pig
    pigeon polecat possum pronghorn puma quail quoll rabbit raccoon rat raven reindeer reptile rhino
    rodent sambar serow sheep shrew skunk sloth snake springbok squirrel stoat tamandua tapir tayra
    tiger tinamou tortoise turkey turtle vehicle vole wallaby weasel wolf wolverine wombat
    goshawk groundhog nighthawk""".split(),  # noqa: SIM905
}
# Words that precede or follow an animal's name: `redfox`, `deer_mule`, `lion cub`.
_QUALIFIERS = {
    *"""adult african american arctic asian baby barking black blue brown buck bull bush calf common
    cub desert doe domestic dwarf eastern eurasian european fallow fawn female feral field fishing
    flying giant golden gray green grey grizzly ground harvest honey house juvenile kit large little
    male mountain mule musk northern other pine polar prairie pup red river roe sand sea sika small
    snow snowshoe southern sp species spotted spp stone striped sun tree unidentified unknown water
    western white whitetail whitetailed wild wood yellow young
    marsh plains rock swamp""".split()  # noqa: SIM905
}
# No unrelated word ends in one of these, as `Rangeland` ends in `eland`.
_COMPOUND_HEADS = ("bird", "deer", "monkey", "mouse", "rabbit", "squirrel", "wolf")
_HABITATS = {
    *"""alpine basin bay beach bluff bog bottom brook bush canopy canyon cave chaparral clearing
    cliff coast copse cove creek dale dam delta den desert dune edge estuary farm fen field flat
    floodplain forest garden glade glen gorge grove gulch gully habitat heath hedgerow hill hollow
    jungle lagoon lake mangrove marsh meadow mesa moor mountain oasis orchard pasture peak plain
    plantation plateau pond prairie rainforest ranch range ravine reserve ridge riparian river
    riverine rock rural savanna savannah scrub shore slope steppe stream suburban summit swamp taiga
    thicket tundra urban valley veld village vineyard waterhole wood""".split()  # noqa: SIM905
}
_PLACES = {
    *"""bridge burn cam camera camp card crossing deployment east fence ford gate grid location
    north northeast northwest park pass path plot point road run saddle sd site south southeast
    southwest spring station track trail transect trap west""".split()  # noqa: SIM905
}
_NUMBERED_CLASS = r"(?i)(class|label|species|sp|category)[-_. ]*\d+"
# `grassland` and `Highlands`; `eland` has too short a stem.
_LAND_COMPOUND = r"[a-z]{2,}lands?"


def names_an_animal(name: str) -> bool:
    """True for `red_fox`, `1.02-Agouti` and `leopardcat`; false for `Fox Creek` and `Rangeland`."""
    words = _words(name)
    if not words or _is_place(words[-1]) or words[0] in ("cam", "camera", "site", "station"):
        return False
    return bool(re.fullmatch(_NUMBERED_CLASS, name)) or any(map(_is_animal, words))


def is_species_name(name: str) -> bool:
    """Whether the head noun of `name` is an animal: true for `lion cub`, false for `Lion Kopje`."""
    if not names_an_animal(name):
        return False
    words = [word for word in _words(name) if word not in _QUALIFIERS and len(word) > 1]
    is_numbered = bool(re.fullmatch(_NUMBERED_CLASS, name))
    return is_numbered or not _GENERA.isdisjoint(words) or any(map(_is_animal, words[-1:]))


def is_habitat_name(name: str) -> bool:
    """True for `Woodland` and `Oak Forest`; false for `wood thrush` and `zebra_plains`."""
    words = _words(name)
    return any(map(_is_habitat, words[-1:])) and not any(map(_is_animal, words))


def names_a_place(name: str) -> bool:
    """True for a camera's, a site's or a card's name, which often has a number."""
    if names_an_animal(name):
        return False
    has_number_or_is_letter = bool(re.search(r"\d|^[A-Z]$", name))
    made_up = is_made_by_camera(name) or is_date(name)
    *modifiers, head = _words(name) or [""]
    words = [head, *(word for word in modifiers if word not in _QUALIFIERS)]
    return has_number_or_is_letter or made_up or any(map(_is_place, words))


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def _is_listed(word: str, vocabulary: set[str]) -> bool:
    """Whether `word` or its singular is in `vocabulary`. `rates` is not the plural of `rat`."""
    singulars = (word, word.removesuffix("s"), re.sub(r"(?<=[sxho])es$", "", word))
    return not vocabulary.isdisjoint(singulars)


def _is_animal(word: str) -> bool:
    """Whether `word` is an animal, or a compound of known words that ends in one."""
    if _is_listed(word, _ANIMALS):
        return True
    splits = ((word[:index], word[index:]) for index in range(3, len(word) - 2))
    return any(
        _is_listed(head, _ANIMALS)
        and (head in _COMPOUND_HEADS or prefix in _QUALIFIERS or prefix in _ANIMALS)
        for prefix, head in splits
    )


def _is_habitat(word: str) -> bool:
    is_compound = bool(re.fullmatch(_LAND_COMPOUND, word)) and not _is_animal(word)
    return is_compound or _is_listed(word, _HABITATS)


def _is_place(word: str) -> bool:
    return _is_listed(word, _PLACES) or _is_habitat(word)
