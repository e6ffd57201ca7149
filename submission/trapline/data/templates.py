"""A competition's submission template, and the kind of answer that it asks for."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pandas as pd

from trapline.data import coco, competition
from trapline.io.tables import column_key, id_heading, read_header, read_table
from trapline_schema.errors import TraplineError, name_some
from trapline_schema.tables import COUNT_HEADINGS, LABEL_HEADINGS, Column, Table

AnswerKind = Literal["probability", "label", "count"]
INTEGER_PATTERN = "-?[0-9]+"
_DECIMAL_PATTERN = r"(?i)[01]?[.,]\d*|\d(?:[.,]\d+)?e-\d+"


@dataclass(frozen=True)
class Template:
    """`ids` is named after the id column. `placeholders` has the cells of a sole answer column."""

    path: Path
    header: list[str]
    ids: pd.Series
    placeholders: pd.Series
    kind: AnswerKind

    @property
    def id_heading(self) -> str:
        return str(self.ids.name)

    @property
    def answer_headings(self) -> list[str]:
        return [heading for heading in self.header if heading != self.id_heading]


def is_label_heading(heading: str) -> bool:
    return column_key(heading) in map(column_key, LABEL_HEADINGS)


def is_count_heading(heading: str) -> bool:
    return column_key(heading) in map(column_key, COUNT_HEADINGS)


def are_integers(values: pd.Series) -> bool:
    return len(values) > 0 and bool(values.str.fullmatch(INTEGER_PATTERN).all())


def list_templates(data: Path) -> list[Path]:
    """The template in `data` under a standard name, else files like `SampleSubmission_v2.csv`."""
    for name in (competition.TEMPLATE, coco.IWILDCAM_TEMPLATE):
        if (data / name).exists():
            return [data / name]
    tables = sorted(data.glob("[!.]*.csv"))
    return [path for path in tables if "samplesubmission" in column_key(path.stem)]


def find_template(data: Path) -> Path:
    templates = list_templates(data)
    if len(templates) > 1:
        names = name_some(path.name for path in templates)
        raise TraplineError(
            f"{data} has several templates: {names}. Name the one to fill {coco.IWILDCAM_TEMPLATE}."
        )
    if not templates:
        raise TraplineError(
            f"{data} has neither {competition.TEMPLATE} nor {coco.IWILDCAM_TEMPLATE}. "
            "`trapline holdout` makes such a folder, as data/ in its output."
        )
    return templates[0]


def load_template(path: Path) -> Template:
    """Read a template, or a table of answers in its shape. Columns with no heading are ignored."""
    header, key = list(filter(None, read_header(path))), id_heading(path)
    if len(header) == 2 and (is_label_heading(key) or is_count_heading(key)):
        key = header[header[0] == key]  # The answer column precedes the id column.
    answer_headings = [heading for heading in header if heading != key]
    columns = [Column(key)]
    if len(answer_headings) == 1:
        columns.append(Column(answer_headings[0], required=False))
    table = read_table(path, Table(tuple(columns), key))
    if not answer_headings:
        raise TraplineError(f"{path} has the id column {key!r} and no column for answers.")
    if len(answer_headings) > 1:
        return Template(path, header, table[key], table[key][:0], "probability")
    placeholders = table[answer_headings[0]]
    placeholders = placeholders[placeholders.ne("")]
    return Template(path, header, table[key], placeholders, _infer_answer_kind(path, placeholders))


def _infer_answer_kind(path: Path, placeholders: pd.Series) -> AnswerKind:
    """The kind of a sole answer column. `placeholders` is named after it, and has no blanks."""
    heading, values = str(placeholders.name), placeholders.drop_duplicates()
    if is_count_heading(heading):
        return "count"
    if test_information := coco.find_iwildcam_file(path.parent, coco.TEST_INFORMATION):
        is_counting = test_information.name.startswith(coco.COUNTING_EDITION)
        return "count" if is_counting and not is_label_heading(heading) else "label"
    is_decimal = values.str.fullmatch(_DECIMAL_PATTERN)
    if not (is_decimal | values.isin(["0", "1"])).all():
        return "label"
    # DrivenData names a probability column after its label.
    is_named_after_label = path.name == competition.TEMPLATE and not is_label_heading(heading)
    return "probability" if is_decimal.any() or is_named_after_label else "label"
