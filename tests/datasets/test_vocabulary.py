"""Directory names that contain an animal's name without being a species."""

import pytest
from tests.helpers import photo

from trapline_schema.errors import TraplineError
from trapline_train.datasets.reading import read_dataset
from trapline_train.datasets.source import Source
from trapline_train.datasets.vocabulary import is_species_name, names_an_animal


def write_images(root, *directories):
    for index, directory in enumerate(directories):
        photo(root / directory / f"{index}.jpg", seed=index)
    return root


@pytest.mark.parametrize(
    "name",
    ["Rangeland", "Cleveland", "ICELAND", "Pavilion", "Rates", "Ararat", "Fox Hollow", "Elk Flats"],
)
def test_substrings_and_toponyms_are_not_animals(name):
    assert not names_an_animal(name)


@pytest.mark.parametrize(
    "name",
    [
        *("eland", "Elands", "commoneland", "redfox", "foxes", "horses", "leopardcat"),
        *("hummingbird", "deer_mule", "lion cub", "Canis latrans", "1.02-Agouti", "class_3"),
    ],
)
def test_species_names_are_recognized(name):
    assert is_species_name(name)


@pytest.mark.parametrize(
    "sites", [("Rangeland", "Woodland"), ("Savanna", "Wetlands"), ("Beaver Dam", "Eagle Rock")]
)
def test_habitat_directories_are_cameras(tmp_path, sites):
    with pytest.raises(TraplineError, match="--species-level 1"):
        read_dataset(write_images(tmp_path / "unlabelled", *sites))
    for species in (("fox", "hare"), ("Dachs", "Fuchs")):
        directories = [f"{site}/{name}" for site in sites for name in species]
        dataset = read_dataset(write_images(tmp_path / species[0], *directories))
        assert dataset.labels == species
        assert set(dataset.frames["location"]) == set(sites)


def test_toponym_with_an_unknown_head_noun_does_not_select_the_level(tmp_path):
    write_images(tmp_path, "Lion Kopje/Dachs", "Lion Kopje/Fuchs", "Zebra Vlei/Dachs")
    with pytest.raises(TraplineError, match="--species-level N"):
        read_dataset(tmp_path)


def test_habitat_among_species_requires_the_option(tmp_path):
    write_images(tmp_path, "fox", "hare", "Woodland")
    with pytest.raises(TraplineError, match=r"'Woodland'.*--species-level 1"):
        read_dataset(tmp_path)
    assert read_dataset(Source(tmp_path, species_level=1)).labels == ("Woodland", "fox", "hare")


def test_species_with_a_habitat_qualifier_is_accepted(tmp_path):
    dataset = read_dataset(write_images(tmp_path, "fox", "hare", "zebra_plains"))
    assert dataset.labels == ("fox", "hare", "zebra_plains")
