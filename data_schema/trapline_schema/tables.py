"""The CSV tables. Column names match in any case, with or without spaces and underscores."""

from dataclasses import dataclass, replace
from typing import Literal

Kind = Literal["text", "flag", "probability"]


@dataclass(frozen=True)
class Column:
    """One column of a table.

    A required column must be there and filled in. An optional one may be neither.

    Where a table lacks the `name`, the first of the `aliases` that it has stands in.
    """

    name: str
    kind: Kind = "text"
    required: bool = True
    aliases: tuple[str, ...] = ()


@dataclass(frozen=True)
class Table:
    """The schema of one CSV file.

    `labels` is the kind of every further column; without it they are ignored. Further text columns
    are optional, and one without a heading is named like `column_7`.

    A `key` is unique. A row that is repeated exactly counts once, unless `forbid_repeats`.
    """

    columns: tuple[Column, ...]
    key: str | None = None
    labels: Kind | None = None
    forbid_repeats: bool = False
    blanks: tuple[str, ...] = ()


def _optional(name: str, *aliases: str) -> Column:
    return Column(name, required=False, aliases=aliases)


_FILE_NAME = Column(
    "file_name",
    aliases=(
        *("file", "path", "file_path", "image_path", "image_file", "image_name", "img_path"),
        *("photo_path", "photo_name", "image", "photo", "picture", "relative_path"),
    ),
)
_DATETIME = _optional(
    "datetime", "timestamp", "date_time_original", "date_captured", "capture_time", "taken"
)
_CAMERA = _optional("camera", "camera_id", "camera_name", "cam", "cam_id")
_SITE = _optional(
    "site",
    *("location", "station", "site_id", "station_id", "location_id", "site_name", "station_name"),
    *("location_name", "placename", "deployment", "deployment_id"),
)

METADATA = Table((_FILE_NAME, Column("seq_id"), _DATETIME, _CAMERA, _SITE), key="file_name")
SEQUENCE_LABELS = Table((Column("seq_id"),), key="seq_id", labels="flag")
SEQUENCE_PROBABILITIES = Table(
    (Column("seq_id"),), key="seq_id", labels="probability", forbid_repeats=True
)
IMAGE_CATEGORIES = Table((Column("Id"), Column("Category")), key="Id", forbid_repeats=True)

# Headings that determine what a column of integers holds. `Predicted` is used for both.
LABEL_HEADINGS = (
    *("label", "labels", "category", "category_id", "class", "class_id", "class_name", "label_id"),
    *("species", "species_id", "species_name", "common_name", "scientific_name", "animal_class"),
)
COUNT_HEADINGS = (
    *("count", "counts", "individuals", "abundance", "group_size"),
    *(
        f"{prefix}_count"
        for prefix in ("animal", "animals", "individual", "object", "predicted", "max", "total")
    ),
    *(
        f"{prefix}_{noun}"
        for prefix in ("n", "num", "number", "number_of", "no_of", "max", "total")
        for noun in ("animals", "individuals", "objects")
    ),
)
COMPETITION_IMAGES = Table(
    (
        _optional("id", "image_id", "img_id", "photo_id"),
        _optional(_FILE_NAME.name, *_FILE_NAME.aliases),
        _optional(*LABEL_HEADINGS, "target", "animal"),
        _optional("seq_id", "sequence_id"),
        _optional("frame_num"),
        _optional("season"),
        _DATETIME,
        _CAMERA,
        _SITE,
    )
)
CATEGORIES = Table(
    (
        Column(
            "category_id", aliases=("id", "class_id", "label_id", "species_id", "index", "label")
        ),
        Column("name", aliases=("category_name", "label_name", *LABEL_HEADINGS)),
    ),
    key="category_id",
)

# iWildCam as WILDS distributes it. `y` numbers the categories that occur, from 0.
WILDS_METADATA = Table(
    (
        Column("filename", aliases=("file_name",)),
        Column("y"),
        _optional("split"),
        _optional("location", "location_remapped"),
        _optional("seq_id", "sequence_remapped"),
        _optional("datetime"),
    )
)
WILDS_CATEGORIES = Table((Column("y"), _optional("category_id"), Column("name")))

_VERIFIED_HEADINGS = ("verified", "is_verified", "human_verified", "manually_verified", "validated")
LABELLED_FILES = Table(
    (
        _FILE_NAME,
        _optional("folder", "relative_path", "directory"),
        _optional(
            "label",
            *("species", "common_name", "species_name", "scientific_name", "taxon", "animal"),
            *("labels", "category", "class", "class_name"),
        ),
        _optional("genus"),
        _optional("is_empty", "empty", "is_blank", "blank"),
        _CAMERA,
        _SITE,
        _optional("seq_id", "sequence_id", "sequence", "burst_id", "burst"),
        _DATETIME,
        _optional("date"),
        _optional("time"),
        _optional("season"),
        _optional("count", "number", "number_of_objects", "individuals", "n_animals"),
        # In a copy of a survey's images.csv, these tell a person's labels from the model's.
        _optional("checked"),
        _optional("model_label"),
        _optional("shows_person"),
        _optional(*_VERIFIED_HEADINGS),
    )
)

# The columns of further species in one row, each with the column of its count.
FURTHER_LABEL_COLUMNS = {f"label_{index}": f"count_{index}" for index in (2, 3, 4)}
_IMPORT_ALIASES = {
    "label": ("species", "classification_label", "label_1", "species_1"),
    "count": ("count_1", *COUNT_HEADINGS),
    "checked": _VERIFIED_HEADINGS,
}
# Another program's labels, for a survey. The further aliases stay out of LABELLED_FILES, where they
# would change the data set of a stored run.
IMPORTED_LABELS = Table(
    (
        *(
            replace(column, aliases=(*_IMPORT_ALIASES.get(column.name, ()), *column.aliases))
            for column in LABELLED_FILES.columns
            if column.name != "verified"
        ),
        *(
            _optional(name, name.replace("label", "species"), f"{ordinal}_species")
            for name, ordinal in zip(
                FURTHER_LABEL_COLUMNS, ("second", "third", "fourth"), strict=True
            )
        ),
        *map(_optional, FURTHER_LABEL_COLUMNS.values()),
        _optional("other_labels", "other_species"),
        _optional("common_name"),
        _optional("observation_type"),
        _optional("note", "notes", "comment", "comments", "observation_comments", "remarks"),
        _optional(
            "observer",
            *("identified_by", "classified_by", "checked_by", "verified_by", "reviewed_by"),
            *("labelled_by", "labeled_by", "analyst", "annotator"),
        ),
        _optional("classification_method"),
        _optional("prediction", "predicted_label", "predicted_species", "predicted_class"),
        _optional(
            "confidence",
            *("classification_confidence", "classification_probability", "prediction_score"),
            *("cv_confidence", "score", "probability", "conf"),
        ),
        _optional("count_from"),
    )
)

# A survey's images.csv, as a person may have edited it.
SURVEY_IMAGES = Table(
    (
        Column("file_name"),
        *map(_optional, ("label", "other_labels", "count", "checked", "note")),
        *map(_optional, ("model_label", "revision", "camera", "seq_id", "datetime", "status")),
        *map(_optional, ("confidence", "needs_review", "reason", "review_order", "random_sample")),
        *map(_optional, ("event_id", "station", "time_from", "count_from", "duplicate_of")),
        *map(_optional, ("checked_by", "checked_at", "shows_person")),
    ),
    labels="text",
)
_TAXON = tuple(
    map(
        _optional,
        ("is_blank", "common_name", "genus", "species", "family", "order", "identified_by"),
    )
)
WILDLIFE_INSIGHTS_IMAGES = Table(
    (
        Column("deployment_id"),
        *map(_optional, ("image_id", "filename", "location", "sequence_id", "timestamp")),
        *_TAXON,
    ),
    blanks=("NA",),
)
WILDLIFE_INSIGHTS_SEQUENCES = Table(
    (Column("deployment_id"), Column("sequence_id"), *_TAXON), blanks=("NA",)
)
# When and where cameras stood, in camtrapR's words, Camtrap DP's or Wildlife Insights'. There may
# also be pairs of columns like Problem1_from and Problem1_to.
DEPLOYMENTS = Table(
    (
        _optional("deployment", "deployment_id", "card"),
        _optional(
            "station",
            *("location_id", "placename", "location_name", "station_id", "site", "site_id"),
            "location",
        ),
        _CAMERA,
        _optional("start", "setup_date", "deployment_start", "start_date", "setup"),
        _optional("end", "retrieval_date", "deployment_end", "end_date", "retrieval"),
        _optional("latitude", "lat"),
        _optional("longitude", "lon", "long", "lng"),
        _optional("utm_x", "easting", "x"),
        _optional("utm_y", "northing", "y"),
        _optional("estimated_as"),
    ),
    blanks=("NA", "NaN", "nan"),
)

PRIORS = Table((Column("label"), Column("prior", "probability")), key="label")
FOLDS = Table((Column("seq_id"), Column("fold")), key="seq_id")
ID_MAP = Table(
    (
        Column("id"),
        Column("seq_id"),
        Column("file_name"),
        Column("original_id"),
        Column("original_seq_id"),
        _optional("location"),
        _optional("season"),
    ),
    key="id",
)

# Camtrap DP 1.0. Times stay text here: both the instant and the local clock are needed.
_DP_BLANKS = ("NA", "NaN", "nan")
DP_DEPLOYMENTS = Table(
    (Column("deploymentID"), _optional("locationID")), key="deploymentID", blanks=_DP_BLANKS
)
DP_MEDIA = Table(
    (
        Column("mediaID"),
        Column("deploymentID"),
        _optional("timestamp"),
        Column("filePath"),
        _optional("filePublic"),
        _optional("fileMediatype"),
    ),
    key="mediaID",
    blanks=_DP_BLANKS,
)
DP_OBSERVATIONS = Table(
    (
        Column("observationID"),
        Column("deploymentID"),
        _optional("mediaID"),
        _optional("eventID"),
        _optional("eventStart"),
        _optional("eventEnd"),
        Column("observationLevel"),
        Column("observationType"),
        _optional("scientificName"),
        _optional("classificationMethod"),
        _optional("classificationProbability"),
        _optional("observationTags"),
    ),
    key="observationID",
    blanks=_DP_BLANKS,
)
# The standard wants every field, in this order, even where it is left blank.
DP_OBSERVATION_FIELDS = tuple(
    """observationID deploymentID mediaID eventID eventStart eventEnd observationLevel
    observationType cameraSetupType scientificName count lifeStage sex behavior individualID
    individualPositionRadius individualPositionAngle individualSpeed bboxX bboxY bboxWidth
    bboxHeight classificationMethod classifiedBy classificationTimestamp
    classificationProbability observationTags observationComments""".split()  # noqa: SIM905
)
DP_DEPLOYMENT_FIELDS = tuple(
    """deploymentID locationID locationName latitude longitude coordinateUncertainty
    deploymentStart deploymentEnd setupBy cameraID cameraModel cameraDelay cameraHeight cameraDepth
    cameraTilt cameraHeading detectionDistance timestampIssues baitUse featureType habitat
    deploymentGroups deploymentTags deploymentComments""".split()  # noqa: SIM905
)
DP_MEDIA_FIELDS = tuple(
    """mediaID deploymentID captureMethod timestamp filePath filePublic fileName fileMediatype
    exifData favorite mediaComments""".split()  # noqa: SIM905
)
