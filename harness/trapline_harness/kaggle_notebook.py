"""Writing the notebook that runs a zip in a Kaggle code competition."""

import json
from importlib.resources import files
from pathlib import Path

from trapline.io.files import write_json

_INSTRUCTIONS = """\
# Submission

1. With **Add Input**, attach the competition's data, and the data set that holds the zip.
2. Turn **Internet** off in the settings.
3. **Save Version** with *Save & Run All*, and submit its `submission.csv`.
"""
_RUN_CELL = """\
run_submission(
    input_directory="/kaggle/input",
    output="/kaggle/working/submission.csv",
    model=None,  # The zip's path, if more than one is attached.
    data=None,  # The competition's directory, if more than one is attached.
)
"""


def write_notebook(path: Path) -> None:
    write_json(path, _build_notebook())


def is_unedited_notebook(path: Path) -> bool:
    try:
        return bool(json.loads(path.read_bytes()) == _build_notebook())
    except ValueError:
        return False


def _build_notebook() -> dict[str, object]:
    """The notebook finds the zip and the data when it runs, so it suits every zip."""
    definitions = files("trapline_harness").joinpath("kaggle_cell.py").read_text(encoding="utf-8")
    cells = [
        _build_cell("instructions", "markdown", _INSTRUCTIONS),
        _build_cell("definitions", "code", definitions),
        _build_cell("run", "code", _RUN_CELL),
    ]
    metadata = {
        "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
        "language_info": {"name": "python"},
        "kaggle": {"isInternetEnabled": False},
    }
    return {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}


def _build_cell(cell_id: str, cell_type: str, source: str) -> dict[str, object]:
    lines = source.rstrip().splitlines(keepends=True)
    cell: dict[str, object] = {
        "cell_type": cell_type,
        "id": cell_id,
        "metadata": {},
        "source": lines,
    }
    return cell | {"execution_count": None, "outputs": []} if cell_type == "code" else cell
