"""Ids for bursts and events. They come from a photo's name, so a repeat gives the same ones."""

import hashlib
from collections.abc import Iterable

import pandas as pd


def make_ids(kind: str, seeds: Iterable[str]) -> pd.Index:
    digests = (hashlib.blake2b(seed.encode(), digest_size=7).hexdigest() for seed in seeds)
    return pd.Index([f"{kind}-{digest}" for digest in digests], dtype="str")
