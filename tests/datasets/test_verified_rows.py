import pytest
from tests.helpers import photo

from trapline_schema.errors import TraplineError
from trapline_train.datasets.file_list import read_training
from trapline_train.datasets.source import Source


def write_table(directory, verified_cells):
    lines = ["relative_path,common_name,is_verified"]
    for index, (label, cell) in enumerate(
        zip(("fox", "wolf", "hare"), verified_cells, strict=True)
    ):
        photo(directory / f"{index}.jpg", seed=index)
        lines.append(f"{index}.jpg,{label},{cell}")
    (path := directory / "files.csv").write_text("\n".join(lines))
    return path


def test_unverified_rows_are_not_trained_on(tmp_path):
    path = write_table(tmp_path, ("TRUE", "FALSE", "JD"))
    assert read_training(Source(path)).labels == ("fox", "hare")
    assert read_training(Source(path, keeps_unverified=True)).labels == ("fox", "hare", "wolf")


def test_table_with_no_verified_row_is_refused(tmp_path):
    with pytest.raises(TraplineError, match="has no verified row"):
        read_training(Source(write_table(tmp_path, ("FALSE", "", "pending"))))
