"""Recognising a card by its images, so that its row of deployments.csv follows a rename."""

import re

import numpy as np
import pandas as pd

from trapline_survey.decisions.placing import mark_generic
from trapline_survey.files import has_content_hashes
from trapline_train.datasets.content_hash import NO_HASH

# The letter keeps a spreadsheet from reading a hash as a number.
_IMAGE_ID = re.compile(r"i([0-9a-f]{16})")
_ABSENT_SUFFIX = " (absent)"


def select_distinctive_hashes(photos: pd.DataFrame) -> pd.Series | int:
    """Return each image's content hash, or NO_HASH where that does not identify it."""
    if not has_content_hashes(photos):
        return NO_HASH
    return photos["picture"].mask(mark_generic(photos), NO_HASH)


def format_image_ids(cards: pd.DataFrame) -> pd.Series:
    """Return, by card, the ids of its last, middle and first image. `cards` is from `cards_of`.

    The last is listed first, as the earlier ones may also be in an earlier download.
    """
    image_ids = {}
    for card, hashes in cards["hash"][cards["hash"].ne(NO_HASH)].groupby(cards["card"]):
        selected = hashes.to_numpy()[[-1, len(hashes) // 2, 0]].view(np.uint64)
        image_ids[card] = " ".join(f"i{value:016x}" for value in dict.fromkeys(selected))
    return pd.Series(image_ids, dtype="str")


def find_current_cards(table: pd.DataFrame, cards: pd.DataFrame) -> pd.Series:
    """Return the present name of the card of each row of the survey's own deployments `table`."""
    names = table["deployment"]
    hashes = [
        np.frombuffer(bytes.fromhex("".join(_IMAGE_ID.findall(cell))), ">i8").tolist()
        for cell in table["image_ids"]
    ]
    listed = cards[cards["hash"].isin([value for row in hashes for value in row])]
    card_by_hash = dict(zip(listed["hash"], listed["card"], strict=True))
    locations = [[card_by_hash[value] for value in row if value in card_by_hash] for row in hashes]
    is_unmoved = np.array(
        [name in row_cards for name, row_cards in zip(names, locations, strict=True)]
    )
    targets = pd.Series(
        [row_cards[0] if row_cards else None for row_cards in locations], table.index, "str"
    )
    # Images that were merged into another card take that card's row.
    is_moved = names.ne("") & ~is_unmoved & targets.notna() & ~targets.isin(names[is_unmoved])
    is_displaced = ~is_moved & names.isin(targets[is_moved])
    return names.mask(is_moved, targets).mask(is_displaced, names + _ABSENT_SUFFIX)
