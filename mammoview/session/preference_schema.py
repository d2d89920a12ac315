"""The valid values of each stored preference. The file is plain text, which a user may have edited."""

from collections.abc import Callable, Mapping
from typing import Any, get_args

from mammoview.session.libraries.recommended import RECOMMENDED_COLLECTIONS
from mammoview.session.studies.worklist import HangingLayout

type Validator = Callable[[Any], bool]


def parse_preference(name: str, value: Any) -> Any:
    """Return the decoded JSON `value` of a preference, or raise `ValueError` if it is invalid for `name`."""
    if name in _VALIDATORS and not _VALIDATORS[name](value):
        raise ValueError(f"the value of the preference {name!r} is invalid")
    return value


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and "\0" not in value


def _is_text_list(value: Any) -> bool:
    return isinstance(value, list) and all(map(_is_text, value))


def _is_boolean(value: Any) -> bool:
    return isinstance(value, bool)


_VALIDATORS: Mapping[str, Validator] = {
    "by diagnosis": _is_boolean,
    "exports": _is_text,
    "hanging": lambda value: value in get_args(HangingLayout),
    "last retrieved": lambda value: _is_text_list(value) and len(value) in (0, 2),
    "last study": _is_text_list,
    "layout": lambda value: _is_text_list(value) and len(value) == 2 and all(map(str.isascii, value)),
    "libraries": _is_text_list,
    "library": _is_text,
    "other libraries": _is_text_list,
    "pending downloads": lambda value: _is_text_list(value) and RECOMMENDED_COLLECTIONS.keys() >= set(value),
    "recent": _is_text_list,
    "server": _is_text,
    "settings": lambda value: isinstance(value, dict),
    "strip": _is_boolean,
}
