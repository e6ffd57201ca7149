"""Settling in on a scoring server: its directories and its libraries."""

from pathlib import Path

import pandas as pd


def find_data_and_output(unpacked: Path) -> tuple[Path, Path]:
    """Where the photos are, and where the CSV is wanted, for a zip that lies in `unpacked`."""
    folders = (Path(), unpacked, unpacked.parent)
    home = next((each for each in folders if (each / "data").is_dir()), Path())
    # A server that unpacks the zip into src/ collects nothing from there or from beside it.
    is_in_src = unpacked.resolve() == (home / "src").resolve()
    return home / "data", home / ("submission" if is_in_src else "") / "submission.csv"


def behave_as_pandas_3() -> None:
    if int(pd.__version__.partition(".")[0]) < 3:
        pd.set_option("mode.copy_on_write", True)
        pd.set_option("future.no_silent_downcasting", True)
