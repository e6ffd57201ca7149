import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trapline_harness.smoke.validation import validate_submission
from trapline_schema.errors import TraplineError

FAULTS = {
    "Wrong columns": lambda table: table.rename(columns={"fox": "wolf"}),
    "Missing columns": lambda table: table.drop(columns="fox"),
    "Reordered columns": lambda table: table[["seq_id", "empty", "fox"]],
    "Wrong rows": lambda table: table.assign(seq_id=table["seq_id"] + "x"),
    "Missing rows": lambda table: table[1:],
    "Duplicate rows": lambda table: pd.concat([table, table[:1]]),
    "Reordered rows": lambda table: table[::-1],
    "NaN": lambda table: table.assign(fox=table["fox"].shift()),
    "outside 0..1": lambda table: table.assign(fox=table["fox"] + 1.01),
    "Integer columns": lambda table: table.assign(fox=0),
    "Text where numbers": lambda table: table.assign(fox="likely"),
}
IDS = st.lists(
    st.sampled_from(["007", "7", "NA", "1e5", "a,b", "SER_S1#B03#1#1", "é"]),
    min_size=2,
    unique=True,
)


@pytest.mark.parametrize("fault", FAULTS)
@given(ids=IDS, seed=st.integers(0, 99))
def test_a_valid_table_passes_and_each_fault_is_named(shared, fault, ids, seed):
    table = pd.DataFrame(
        np.random.default_rng(seed).random((len(ids), 2)), columns=["fox", "empty"]
    )
    table.insert(0, "seq_id", ids)
    template, submission = shared / "submission_format.csv", shared / "submission.csv"
    table.to_csv(template, index=False)
    assert validate_submission(template, template) == len(ids)
    FAULTS[fault](table).to_csv(submission, index=False)
    with pytest.raises(TraplineError, match=fault):
        validate_submission(submission, template)


@pytest.mark.parametrize(
    ("heading", "placeholder", "valid", "invalid", "message"),
    [
        ("label", "fox", "NA", "", "blank"),
        ("label", "fox", "red fox", "3", "names like 'fox'"),
        ("Category", "0", "13", "13.0", "whole numbers"),
        ("Predicted", "0", "13", "fox", "whole numbers"),
        ("Predicted", "0", "13", "14", "Unknown category ids"),
        ("count", "0", "250", "-1", "whole numbers from 0"),
        ("count", "0", "0", "1.5", "whole numbers from 0"),
    ],
)
def test_labels_and_counts_are_validated(tmp_path, heading, placeholder, valid, invalid, message):
    template, submission = tmp_path / "sample_submission.csv", tmp_path / "submission.csv"
    (tmp_path / "categories.csv").write_text("category_id,name\n0,empty\n13,fox\n")
    template.write_text(f"id,{heading}\na,{placeholder}\n")
    submission.write_text(f"id,{heading}\na,{valid}\n")
    assert validate_submission(submission, template) == 1
    submission.write_text(f"id,{heading}\na,{invalid}\n")
    with pytest.raises(TraplineError, match=message):
        validate_submission(submission, template)
