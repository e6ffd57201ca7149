"""How each of a model's labels is written in a template that asks for one label per row."""

import pandas as pd

from trapline.data.categories import CATEGORIES_FILE, read_category_names
from trapline.data.image_index import find_image_directories
from trapline.data.image_tables import find_label_table, read_image_table
from trapline.data.labels import UNKNOWN, category_numbers, label_key, label_kind
from trapline.data.templates import Template, are_integers, is_count_heading, is_label_heading
from trapline.io.tables import column_key, id_heading, read_header
from trapline.system.console import log
from trapline_schema.errors import TraplineError, name_some
from trapline_schema.manifest import Manifest

_DUMMY_PLACEHOLDERS = ("?", "-", "x", "na", "nan", "none", "null", "todo")
_CATEGORIES_ADVICE = f"Add {CATEGORIES_FILE}, with the columns category_id and name, beside it."


def map_label_answers(template: Template, manifest: Manifest, per_image: bool) -> dict[str, str]:
    """Map each label that the competition accepts to the text that answers it: a name or an id.

    Raises TraplineError if neither the competition's files nor `manifest` determine that.
    """
    names_by_id = read_category_names(template.path.parent)
    training_labels = _read_training_labels(template)
    placeholders = category_numbers(template.placeholders).drop_duplicates()
    _reject_ambiguous_heading(template, manifest, per_image)
    examples = placeholders if len(placeholders) else training_labels
    has_numeric_ids = are_integers(pd.Series(list(manifest.category_ids.values()), dtype="str"))
    if not len(examples) and (names_by_id or has_numeric_ids):
        raise TraplineError(
            f"The column {template.answer_headings[0]!r} of {template.path} is blank, so it could "
            "take names or category ids. Fill in one row as an example."
        )
    uses_ids = are_integers(examples) or (bool(names_by_id) and examples.isin(names_by_id).all())
    if not uses_ids and pd.to_numeric(placeholders, errors="coerce").notna().any():
        raise TraplineError(
            f"The column {template.answer_headings[0]!r} of {template.path} must hold only names "
            f"or only integer ids. It has {name_some(placeholders)}."
        )
    if names_by_id and (uses_ids or not len(training_labels) or are_integers(training_labels)):
        undefined = training_labels[~training_labels.isin(names_by_id)]
        if are_integers(undefined):
            raise TraplineError(
                f"The training labels beside {template.path} have category ids with no name: "
                f"{name_some(undefined)}. The named ids are {name_some(names_by_id)}."
            )
        answers = {key: key if uses_ids else name for key, name in names_by_id.items()}
        by_name = {names_by_id[key]: answer for key, answer in answers.items()}
        # A model that was trained without the names has the ids as its labels.
        return max(by_name, answers, key=lambda labels: _count_known(list(labels), manifest))
    if uses_ids:
        return _map_numeric_ids(template, manifest, training_labels, has_numeric_ids)
    if len(training_labels):
        return {label: label for label in training_labels}
    return _map_names(template, manifest)


def _count_known(labels: list[str], manifest: Manifest) -> int:
    return len(set(map(label_key, labels)) & set(map(label_key, manifest.labels)))


def _read_training_labels(template: Template) -> pd.Series:
    """The distinct labels of a training table beside `template`."""
    if not (path := find_label_table(template.path.parent)):
        return pd.Series([], dtype="str")
    labels = read_image_table(path, template)["label"]
    labels = pd.Series(labels[labels.ne("")].value_counts().index, dtype="str")
    if labels.empty and template.placeholders.isin(header := read_header(path)).any():
        labels = pd.Series(header, dtype="str")  # The table has a column per label.
        labels = labels[labels.ne(id_heading(path)) & labels.ne("")]
    # Of several spellings of one label, the most frequent is kept.
    return labels[~labels.map(label_key).duplicated()]


def _reject_ambiguous_heading(template: Template, manifest: Manifest, per_image: bool) -> None:
    heading = template.answer_headings[0]
    if is_label_heading(heading) or not are_integers(template.placeholders):
        return
    if _count_known([heading], manifest):
        raise TraplineError(
            f"The column {heading!r} of {template.path} is named after a label and holds integers, "
            "so it could take a probability, a flag or a count. For a probability, write 0.0 there."
        )
    table_path = find_label_table(template.path.parent)
    training_headings = read_header(table_path) if table_path else []
    may_be_count = not per_image or any(map(is_count_heading, training_headings))
    if may_be_count and column_key(heading) not in map(column_key, training_headings):
        raise TraplineError(
            f"The column {heading!r} of {template.path} holds an integer per row, which could "
            "be a category id or a count. Rename it to `label` or `count`."
        )


def _map_numeric_ids(
    template: Template, manifest: Manifest, training_labels: pd.Series, has_numeric_ids: bool
) -> dict[str, str]:
    """The ids where no file of the competition names them."""
    if not len(training_labels) or are_integers(training_labels):
        if are_integers(pd.Series(manifest.labels, dtype="str")):
            return {label: label for label in training_labels.tolist() or manifest.labels}
        if has_numeric_ids and training_labels.isin(manifest.category_ids.values()).all():
            log.warning(
                "No file beside %s names its category ids; using those of the training data.",
                template.path,
            )
            return manifest.category_ids
    raise TraplineError(
        f"{template.path} asks for numeric category ids, and no file maps the model's labels "
        f"({name_some(manifest.labels)}) to them. {_CATEGORIES_ADVICE}"
    )


def _map_names(template: Template, manifest: Manifest) -> dict[str, str]:
    """The names where no table lists them: those of `train/NAME/`, else the model's own."""
    examples = [
        value
        for value in template.placeholders.unique()
        if value.casefold() not in _DUMMY_PLACEHOLDERS
        and label_kind(value) != UNKNOWN
        and not is_label_heading(value)
    ]
    for directory in find_image_directories(template.path.parent, "train"):
        names = [path.name for path in sorted(directory.glob("[!.]*")) if path.is_dir()]
        if examples and set(examples).issubset(names):
            return {name: name for name in names}
    if examples and _count_known(examples, manifest) <= len(set(map(label_key, examples))) / 2:
        raise TraplineError(
            f"{template.path} is for another data set. Its answers are like {name_some(examples)}, "
            f"and the model knows {name_some(manifest.labels)}. If those are only placeholders, "
            f"list the accepted labels in {CATEGORIES_FILE}, with the columns category_id and name."
        )
    spellings = {label_key(name): name for name in (*manifest.category_ids.values(), *examples)}
    return {label: spellings.get(label_key(label), label) for label in manifest.labels}
