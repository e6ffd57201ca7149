"""Strict conversion of parsed TOML or JSON into frozen dataclasses."""

import dataclasses
import math
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from trapline_schema.errors import TraplineError, name_some

Settings = TypeVar("Settings")
# The metadata of a dataclass field that no file can set.
NOT_A_SETTING = {"is_setting": False}


def parse_settings(kind: type[Settings], value: object, source: object) -> Settings:
    """Build `kind` from `value`. Unknown keys, missing keys and wrong types name `source`."""
    try:
        return cast(Settings, _convert(kind, value, ""))
    except TraplineError as error:
        raise TraplineError(f"{source}: {error}") from None


def require_positive(settings: object, *names: str) -> None:
    for name in names:
        if not getattr(settings, name) > 0:
            raise TraplineError(f"{name} must be above zero, not {getattr(settings, name)!r}")


def require_non_negative(settings: object, *names: str) -> None:
    for name in names:
        value = getattr(settings, name)
        if value is not None and not 0 <= value < math.inf:
            raise TraplineError(f"{name} must be finite and at least zero, not {value!r}")


def _convert(kind: Any, value: Any, key: str) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        (present,) = (argument for argument in arguments if argument is not NoneType)
        if isinstance(value, bool) and dataclasses.is_dataclass(present):
            value = {} if value else None  # An optional section is turned on or off.
        return None if value is None else _convert(present, value, key)
    if origin is Literal:
        if value not in arguments:
            raise TraplineError(f"{key} must be one of {name_some(arguments, 9)}, not {value!r}")
        return value
    if origin is tuple:
        items = enumerate(_expect(list, value, key))
        return tuple(_convert(arguments[0], item, f"{key}[{at}]") for at, item in items)
    if origin is dict:
        entries = _expect(dict, value, key).items()
        return {name: _convert(arguments[1], item, f"{key}.{name}") for name, item in entries}
    if dataclasses.is_dataclass(kind):
        return _build(kind, _expect(dict, value, key or "the file"), f"{key}." if key else "")
    if kind is float and type(value) is int:
        return float(value)
    return value if kind is Any else _expect(kind, value, key)


def _build(kind: Any, values: dict[str, Any], prefix: str) -> Any:
    hints = get_type_hints(kind)
    for field in dataclasses.fields(kind):
        if field.metadata == NOT_A_SETTING:
            del hints[field.name]
    if unknown := [prefix + name for name in values if name not in hints]:
        raise TraplineError(f"unknown key {name_some(unknown)}; expected {', '.join(hints)}")
    required = [
        field.name
        for field in dataclasses.fields(kind)
        if field.default is field.default_factory is dataclasses.MISSING
    ]
    if missing := [prefix + name for name in required if name not in values]:
        raise TraplineError(f"missing key {name_some(missing)}")
    return kind(**{name: _convert(hints[name], values[name], prefix + name) for name in values})


def _expect(kind: type, value: Any, key: str) -> Any:
    if type(value) is not kind:
        raise TraplineError(f"{key} must be of type {kind.__name__}, not {value!r:.60}")
    return value
