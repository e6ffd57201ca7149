"""Rendering a report. Everything is inside the one file, and the users' text is escaped."""

from pathlib import Path
from typing import Any

import jinja2

from trapline.io.files import atomic_path

# However large the data, a report shows this much of it.
MAX_ROWS, MAX_LABELS = 60, 24


def write_page(path: Path, template: str, **values: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("trapline_harness.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["show"] = format
    page = environment.get_template(template).render(max_rows=MAX_ROWS, **values)
    with atomic_path(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="backslashreplace")
