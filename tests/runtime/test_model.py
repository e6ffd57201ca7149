"""Loading a model runs none of its code, and refuses what it does not understand."""

import json
import pickle
import shutil
import zipfile
from hashlib import sha256

import keras
import numpy as np
import pytest
from tests.helpers import photo, zip_of

import trapline
from trapline_schema.errors import TraplineError
from trapline_train.storage import archives
from trapline_train.storage.zip_edits import DIGEST_RECORD


@pytest.fixture
def run(head_run, tmp_path):
    photo(tmp_path / "photos/a.jpg")
    return shutil.copytree(head_run, tmp_path / "run")


def test_a_network_with_code_in_it_is_refused(run, tmp_path):
    (run / "network.tflite").unlink()
    keras.Sequential([keras.Input((4,)), keras.layers.Lambda(lambda x: x)]).save(
        run / "network.keras"
    )
    with pytest.raises(TraplineError, match="cannot be loaded safely"):
        trapline.predict(run, tmp_path / "photos")


@pytest.mark.parametrize("whole_file", [True, False])
def test_a_pickled_head_is_refused(run, tmp_path, whole_file):
    if whole_file:
        (run / "head.npz").write_bytes(pickle.dumps({}))
    else:
        np.savez(run / "head.npz", **{"lone.emphasis": np.array([{}])})
    with pytest.raises(TraplineError, match="cannot be loaded safely"):
        trapline.predict(run, tmp_path / "photos")


def test_a_zips_own_code_is_not_run(run, head_zip, tmp_path):
    with zipfile.ZipFile(head_zip) as archive:
        entries = {
            name: "raise SystemExit" if name.endswith(".py") else archive.read(name)
            for name in archive.namelist()
        }
    record = json.loads(entries[DIGEST_RECORD])  # With matching digests, it counts as unedited.
    source_names = (name for name in entries if name.endswith(".py"))
    record["files"] |= dict.fromkeys(source_names, sha256(b"raise SystemExit").hexdigest())
    entries[DIGEST_RECORD] = json.dumps(record)
    from_zip = trapline.predict(zip_of(tmp_path / "a.zip", entries), tmp_path / "photos")
    assert from_zip.equals(trapline.predict(run, tmp_path / "photos"))


def test_a_newer_format_is_refused(run, tmp_path):
    manifest = json.loads((run / "manifest.json").read_text())
    (run / "manifest.json").write_text(json.dumps(manifest | {"format_version": 99}))
    with pytest.raises(TraplineError, match="format version 99"):
        trapline.predict(run, tmp_path / "photos")


def test_an_oversized_zip_states_the_limit(head_zip, tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(TraplineError, match="past the limit of 1,000 bytes"):
        trapline.predict(head_zip, tmp_path)
