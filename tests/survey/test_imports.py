import json
from dataclasses import replace

import pandas as pd
import pytest
from tests.helpers import photo, read

from trapline_harness.survey_outputs import rewrite_outputs
from trapline_survey.decisions.importing import read_suggestions
from trapline_survey.folder import SNAPSHOT, SUGGESTIONS
from trapline_survey.snapshot import read_snapshot, write_snapshot

TEXT_COLUMNS = ("other_labels", "note")


@pytest.fixture
def survey(cli, head_run, tmp_path):
    """Photos 1 to 6 are a day apart, and photos 7 and 8 are one sequence."""
    for index in range(1, 9):
        timestamp = f"2024:05:{min(index, 7):02} 12:00:00"
        photo(tmp_path / f"cards/north/{index}.jpg", taken=timestamp, seed=index)
    cli("predict", head_run, tmp_path / "cards", "--out", tmp_path / "survey")
    return tmp_path / "survey"


@pytest.fixture
def import_table(cli, survey, tmp_path):
    def run_import(*lines, options=(), fails=False):
        (path := tmp_path / "labels.csv").write_text("\n".join(lines), encoding="utf-8")
        return cli("import-labels", survey, path, *options, fails=fails)

    return run_import


def get_index(file_name):
    return int(file_name.removeprefix("north/").removesuffix(".jpg"))


def read_images(survey):
    images = read(survey / "images.csv").astype(dict.fromkeys(TEXT_COLUMNS, "str"))
    images = images.fillna(dict.fromkeys(TEXT_COLUMNS, ""))
    return images.set_index(images["file_name"].map(get_index).rename(None))


def get_checked(survey, *columns):
    images = read_images(survey).query("checked")
    return images[list(columns)].apply(tuple, axis=1).to_dict() if len(images) else {}


def get_suggestions(survey):
    rows = read_suggestions(survey).itertuples()
    return {get_index(row.file_name): (row.label, round(row.confidence, 3)) for row in rows}


def test_rows_of_one_species_add_up(import_table, survey):
    result = import_table(
        "File,Species,Count,Age,Observer",
        *("1.jpg,deer,2,adult,A", "1.jpg,Deer,3,young,A"),
        *("2.jpg,deer,2,adult,A", "2.jpg,deer,2,young,A"),
        *("3.jpg,deer,2,adult,A", "3.jpg,deer,2,adult,A"),
        *("4.jpg,deer,2,adult,A", "4.jpg,deer,3,adult,B"),
        "5.jpg,deer (2) + deer (4),,,A",
    )
    assert get_checked(survey, "count") == {1: (5,), 2: (4,), 3: (2,), 4: (3,), 5: (6,)}
    assert "identical rows for '3.jpg'" in result.stderr


def test_further_species_and_notes_are_imported(import_table, survey):
    lines = (
        "File,Species1,Count1,Species2,Count2,Comments",
        *("1.jpg,deer,2,hare,3,collared", "1.jpg,fox,1,NA,NA,limping"),
        *("2.jpg,,,,,lens fogged", "7.jpg,deer,1,,,", "8.jpg,,,,,blurred"),
    )
    for _ in range(2):
        import_table(*lines)
        assert get_checked(survey, "label", "count", "other_labels", "note") == {
            1: ("deer", 2, "hare (3) + fox (1)", "collared; limping"),
            7: ("deer", 1, "", ""),
            8: ("deer", 1, "", "blurred"),
        }
        assert read_images(survey)["note"][2] == "lens fogged"


def test_copy_of_images_table_imports_only_what_a_person_entered(import_table, survey):
    table = read_images(survey).astype(object)
    table.loc[1, ["label", "count", "other_labels", "note"]] = "deer", 2, "hare (3)", "collared"
    table.loc[2, "other_labels"] = "hare"
    table.loc[3, "note"] = "lens fogged"
    table.loc[4, "label"] = "deer"
    import_table(table.to_csv(index=False))
    actual = get_checked(survey, "other_labels", "note")
    assert actual == {1: ("hare (3)", "collared"), 2: ("hare", ""), 4: ("", "")}
    images = read_images(survey)
    assert images["note"][3] == "lens fogged"
    assert images.index[images["count_from"].eq("person")].tolist() == [1]
    assert read_suggestions(survey) is None


def test_unverified_rows_are_suggestions(import_table, survey):
    import_table(
        "relative_path,observation_type,detection_confidence,classification_label,"
        "classification_confidence,common_name,is_verified",
        "north/1.jpg,animal,0.9,raccoon,1.0,Raccoon,TRUE",
        "north/2.jpg,animal,0.9,wolf,0.41,wolf,FALSE",
        "north/3.jpg,animal,0.3,,,Animal,FALSE",
        "north/4.jpg,blank,,,,,TRUE",
        "north/5.jpg,human,0.9,,,,TRUE",
        "north/7.jpg,blank,,,,,TRUE",
        "north/8.jpg,animal,0.9,wolf,0.7,wolf,FALSE",
    )
    expected = {1: ("raccoon",), 4: ("empty",), 5: ("person",), 7: ("empty",)}
    assert get_checked(survey, "label") == expected
    assert get_suggestions(survey) == {2: ("wolf", 0.41), 8: ("wolf", 0.7)}


@pytest.mark.parametrize(
    "lines",
    [
        ("file,label,classificationMethod", "1.jpg,Red Fox,human", "2.jpg,Wolf,machine"),
        ("file,label,score,Analyst", "1.jpg,Red Fox,0.9,A", "2.jpg,Wolf,0.8,"),
        ("file,label,prediction", "1.jpg,Red Fox,Wolf", "2.jpg,,Wolf"),
        (
            "filename,identified_by,genus,species,common_name",
            "1.jpg,A,Vulpes,vulpes,Red Fox",
            "2.jpg,Computer vision,Canis,lupus,Wolf",
            "3.jpg,Computer vision,No CV Result,No CV Result,No CV Result",
        ),
    ],
)
def test_rows_of_a_person_and_a_model_are_separated(import_table, survey, lines):
    import_table(*lines)
    assert get_checked(survey, "label") == {1: ("Red Fox",)}
    assert get_suggestions(survey) == {2: ("Wolf", 0.8)}


@pytest.mark.parametrize(
    ("heading", "score", "options"),
    [
        ("prediction", "0.99", ["--by-model"]),
        ("prediction", '"0,99"', []),
        ("label", "0.99", []),
        ("label", "99%", ["--by-model"]),
    ],
)
def test_suggestions_are_weighted_by_score(import_table, survey, heading, score, options):
    lines = f"filename,{heading},score", f"1.jpg,fox,{score}", "2.jpg,undefined,0.5", "3.jpg,vide,1"
    import_table(*lines, options=options)
    assert get_suggestions(survey) == {1: ("fox", 0.99), 3: ("empty", 1)}
    assert not get_checked(survey, "label")


def test_blank_verification_column_means_unverified(import_table, survey):
    import_table("file,label,verified", "1.jpg,fox,")
    assert get_suggestions(survey) == {1: ("fox", 0.8)} and not get_checked(survey, "label")


def test_scores_above_one_are_percentages(import_table, survey):
    import_table("file,prediction,score", "1.jpg,fox,95", "2.jpg,fox,41", "3.jpg,fox,1")
    assert get_suggestions(survey) == {1: ("fox", 0.95), 2: ("fox", 0.41), 3: ("fox", 0.01)}


@pytest.mark.parametrize("score", ["high", "3.4"])
def test_invalid_score_is_refused_and_nothing_is_stored(import_table, survey, score):
    lines = ["file,label,score,verified", "1.jpg,fox,,TRUE", f"2.jpg,fox,{score},FALSE"]
    lines.append("3.jpg,fox,0.4,FALSE")
    assert "row 3: confidence should be" in import_table(*lines, fails=True).stderr
    rewrite_outputs(survey)
    assert not get_checked(survey, "label") and read_suggestions(survey) is None


def test_non_species_names_do_not_become_species(import_table, survey):
    names = ["None", "Humans", "Unidentifiable", "Canidae Family", "NA", "Odocoileus sp.", "hiker"]
    lines = (f"{index}.jpg,{name}" for index, name in enumerate(names, 1))
    result = import_table("file,species", *lines)
    assert get_checked(survey, "label", "note") == {
        1: ("empty", ""),
        2: ("person", ""),
        3: ("unknown", ""),
        4: ("unknown", "Imported as 'Canidae Family'"),
        6: ("unknown", "Imported as 'Odocoileus sp.'"),
        7: ("hiker", ""),
        8: ("hiker", ""),
    }
    assert "identify no species: 'Canidae Family', 'Odocoileus sp.'" in result.stderr


def test_binomial_with_the_suffix_of_a_higher_taxon_is_a_species(import_table, survey):
    import_table("file,species", "1.jpg,Myrmecophaga_tridactyla", "2.jpg,Artiodactyla")
    assert get_checked(survey, "label") == {1: ("Myrmecophaga_tridactyla",), 2: ("unknown",)}


def test_zero_is_not_a_second_species(import_table, survey):
    import_table("file,species,species 2,count 2", "1.jpg,fox,0,0", "2.jpg,fox,hare,0")
    assert get_checked(survey, "other_labels") == {1: ("",), 2: ("hare",)}


def test_higher_taxa_of_speciesnet_are_not_suggested(cli, survey, tmp_path):
    lineages = ["aves;;;;;bird", ";;;;;blank", "m;p;h;homo;sapiens;human", "m;c;f;lynx;lynx;lynx"]
    predictions = [
        {"filepath": f"north/{index}.jpg", "prediction": f"id;{lineage}", "prediction_score": 0.9}
        for index, lineage in enumerate(lineages, 1)
    ]
    (path := tmp_path / "predictions.json").write_text(json.dumps({"predictions": predictions}))
    cli("import-labels", survey, path)
    assert get_suggestions(survey) == {2: ("empty", 0.9), 3: ("person", 0.9), 4: ("lynx", 0.9)}


def test_unmatched_names_are_listed_and_misspellings_flagged(import_table):
    stderr = import_table("file,species", "1.jpg,Zebra", "2.jpg,zebraa", "3.jpg,marten").stderr
    assert "are new labels: 'marten', 'zebraa'." in stderr
    assert "'zebraa' may be a misspelling of 'zebra'" in stderr
    assert stderr.count("misspelling") == 1


def test_stored_undefined_suggestion_is_ignored(import_table, survey):
    expected = read_images(survey)["label"].to_dict()
    import_table("file,prediction,score", "1.jpg,fox,1")
    path = survey / SUGGESTIONS
    pd.read_parquet(path).assign(label="undefined").to_parquet(path)
    rewrite_outputs(survey)
    assert read_images(survey)["label"].to_dict() == expected


@pytest.mark.parametrize("model_label", ["Unknown", "unidentifiable"])
def test_unsure_is_no_species_with_any_unknown_model_label(import_table, survey, model_label):
    snapshot = read_snapshot(survey / SNAPSHOT)
    renamed = snapshot.chances.rename(columns={"zebra": model_label})
    photos = snapshot.photos.assign(label=model_label)
    write_snapshot(survey / SNAPSHOT, replace(snapshot, chances=renamed, photos=photos))
    import_table("file,species", "1.jpg,Unsure", "2.jpg,hare")
    assert get_checked(survey, "label", "needs_review") == {
        1: ("unknown", True),
        2: ("hare", False),
    }
    species = set(read(survey / "species.csv")["label"])
    assert "hare" in species and species.isdisjoint({"unknown", model_label})
