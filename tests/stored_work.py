"""Extracting the fixtures of stored work, and listing the keys that stored files use."""

import io
import json
import re
import sqlite3
import tarfile
import zipfile
from contextlib import closing

import numpy as np
import pandas as pd
from tests.helpers import ROOT, read

FORMAT_VERSIONS = (1, 2)


def extract_fixture(format_version, directory):
    """Extract into `directory`, and point the stored absolute paths at it."""
    with tarfile.open(ROOT / f"tests/fixtures/format-{format_version}.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    original_root = read_index(directory)["root"].encode()

    def replace_root(content):
        return content.replace(original_root, json.dumps(str(directory))[1:-1].encode())

    for path in directory.glob("*/*.json"):
        path.write_bytes(replace_root(path.read_bytes()))
    for path in directory.glob("*/saved/snapshot.npz"):
        with np.load(path) as snapshot:
            arrays = dict(snapshot)
        facts = np.frombuffer(replace_root(arrays["facts"].tobytes()), np.uint8)
        np.savez(path, **arrays | {"facts": facts})
    return directory


def read_index(directory):
    """`root` is where the release ran. `commands` has the arguments that made each output."""
    return json.loads((directory / "fixture.json").read_text())


def list_stored_keys(path):
    """Every file name, JSON key, column and array name in or under `path`."""
    if path.is_dir():
        return {
            f"{re.sub('^[0-9a-f]{16}$', 'DIGEST', entry.name)}/{key}"
            for entry in path.glob("[!.]*")
            for key in ("", *list_stored_keys(entry))
        }
    match path.suffix:
        case ".json" | ".npz" | ".parquet":
            return _list_content_keys(path.read_bytes())
        case ".csv":
            return set(read(path))
        case ".sqlite":
            with closing(sqlite3.connect(path)) as database:
                columns = database.execute(
                    "SELECT tbl_name, info.name, info.type FROM sqlite_master, "
                    "pragma_table_info(sqlite_master.name) AS info"
                ).fetchall()
            return set(map("/".join, columns))
        case ".zip":
            with zipfile.ZipFile(path) as archive:
                return {
                    f"{name}/{key}"
                    for name in archive.namelist()
                    if name.startswith("model/")
                    for key in ("", *_list_content_keys(archive.read(name), name))
                }
    return set()


def _list_content_keys(content, name=""):
    """A snapshot's arrays of bytes are JSON and Parquet files, so the format is read from each."""
    if content.startswith(b"{"):
        return _list_json_keys(json.loads(content))
    if content.startswith(b"PAR1"):
        return set(pd.read_parquet(io.BytesIO(content)))
    if content.startswith(b"PK") and not name.endswith(".keras"):
        with np.load(io.BytesIO(content)) as arrays:
            return {
                f"{array_name}/{key}"
                for array_name, array in arrays.items()
                for key in ("", *(_list_content_keys(array.tobytes()) if _is_file(array) else ()))
            }
    return set()


def _is_file(array):
    return array.dtype == np.uint8 and array.ndim == 1


def _list_json_keys(value):
    if isinstance(value, dict):
        return {f"{name}.{key}" for name in value for key in ("", *_list_json_keys(value[name]))}
    return set().union(*map(_list_json_keys, value)) if isinstance(value, list) else set()
