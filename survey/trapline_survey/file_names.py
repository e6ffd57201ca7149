"""Names for files and folders, made from users' labels and cameras."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import count

_MOST_BYTES = 100
_RESERVED_BY_WINDOWS = r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?"


def safe_names(texts: Iterable[str]) -> dict[str, str]:
    """A name for each text that works on every system, and differs from the others in any case."""
    names: dict[str, str] = {}
    taken: set[str] = set()
    for text in sorted(set(texts)):
        name = re.sub(r'[\0-\x1f<>:"/\\|?*]', "_", unicodedata.normalize("NFC", text))
        name = name.encode()[:_MOST_BYTES].decode(errors="ignore").strip(". ") or "_"
        name = f"_{name}" if re.fullmatch(_RESERVED_BY_WINDOWS, name) else name
        choices = (f"{name} ({number})" if number > 1 else name for number in count(1))
        names[text] = next(each for each in choices if each.casefold() not in taken)
        taken.add(names[text].casefold())
    return names
