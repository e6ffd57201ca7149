"""The user's cache, for results that can be computed again."""

import hashlib
from pathlib import Path

from trapline_train.cache_root import get_cache_root

# Raise this with any change to the tiles, the pooling or a backbone.
_CACHE_VERSION = 6


def cache_folder(kind: str, *identity: object) -> Path:
    name = hashlib.sha256(ascii((_CACHE_VERSION, identity)).encode()).hexdigest()[:16]
    return get_cache_root() / kind / name
