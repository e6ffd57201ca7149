"""From photos to species probabilities. This package travels inside every submission zip."""

import importlib
from typing import TYPE_CHECKING, Any

from trapline_schema.errors import TraplineError

if TYPE_CHECKING:
    from trapline_survey.api import predict

__all__ = ["TraplineError", "predict"]


def __getattr__(name: str) -> Any:
    """Import `predict` on first use: it is slow to import, and the zip does not carry it."""
    if name != "predict":
        raise AttributeError(name)
    return importlib.import_module("trapline_survey.api").predict
