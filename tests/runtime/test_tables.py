import json

import pandas as pd
import pytest

from trapline.io import documents, tables
from trapline.io.documents import stream_document
from trapline.io.tables import read_table
from trapline_schema.errors import TraplineError
from trapline_schema.tables import SEQUENCE_PROBABILITIES
from trapline_train.datasets.spreadsheets import unquote_formulas, write_spreadsheet

CLEAN = "seq_id,fox,empty\n007,0.25,0.75\nNA,1,0\n1e5,0.5,0.5\n"


def table(tmp_path, text, schema=SEQUENCE_PROBABILITIES):
    path = tmp_path / "table.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_table(path, schema).reset_index(drop=True)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("seq_id", "Seq ID").replace(",", ", "),
        "\n" + CLEAN.replace("\nNA", "\n\n,,\nNA") + ",,\n",
    ],
)
def test_a_spreadsheets_table_reads_as_the_clean_one(tmp_path, text):
    assert table(tmp_path, text).to_dict("list") == {
        "seq_id": ["007", "NA", "1e5"],
        "fox": [0.25, 1, 0.5],
        "empty": [0.75, 0, 0.5],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("My results\n" + CLEAN, "looks like a title"),
        (CLEAN.replace("0.25", "high"), "row 2: fox should be a number from 0 to 1, not 'high'"),
        (CLEAN.replace("0.5,0.5", "0.5,1.5"), "row 4: empty"),
        (CLEAN + "007,0.25,0.75\n", "row 5: seq_id '007' appears more than once"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN + "x,0,0,0\n", "CSV|more cells"),
        ("", "is empty"),
        (CLEAN.replace("seq_id", "burst"), "Its columns are 'burst', 'fox', 'empty'.$"),
        (";".join(["seq_id", *map(str, range(20_000))]), "limit of 20,000 columns"),
    ],
    ids=lambda value: value[:20],
)
def test_a_faulty_table_names_row_and_cause(tmp_path, text, message):
    with pytest.raises(TraplineError, match=message):
        table(tmp_path, text)


def test_an_oversized_table_states_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_TABLE_BYTES", 10)
    with pytest.raises(TraplineError, match="limit of 10 bytes"):
        table(tmp_path, CLEAN)


def test_formulas_stay_text_and_come_back(tmp_path):
    names = ["=SUM(A1)", "+1", "@x", "'quoted", "plain"]
    write_spreadsheet(tmp_path / "t.csv", pd.DataFrame({"name": names}))
    written = pd.read_csv(tmp_path / "t.csv", encoding="utf-8-sig")["name"]
    assert written[0] == "'=SUM(A1)"
    assert unquote_formulas(written).tolist() == names


@pytest.mark.parametrize("block", [1, 7, 1 << 20])
def test_json_streams_alike_at_any_block_size(tmp_path, monkeypatch, block):
    monkeypatch.setattr(documents, "_BLOCK", block)
    (tmp_path / "a.json").write_text(json.dumps({"n": 12345.5, "a": [{"x": "é]"}, 10], "b": []}))
    assert list(stream_document(tmp_path / "a.json")) == [
        ("n", 12345.5),
        ("a", {"x": "é]"}),
        ("a", 10),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    # From Python 3.14 the decoder's limit is the size of the C stack.
    [('{"a": [1,\n}', "line 2"), ('{"a": ' + "[" * 900_000, "nested past")],
    ids=["syntax", "depth"],
)
def test_faulty_json_names_the_cause(tmp_path, text, message):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(TraplineError, match=message):
        list(stream_document(tmp_path / "a.json"))
