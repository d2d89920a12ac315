"""A mammogram viewer that shows its preprocessing and looks up similar known cases.

The names below are the Python API. They are imported lazily, to keep the GUI's startup time short.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mammoview.api import Answer, build_library, describe, fetch_weights, open_film, query, segment
    from mammoview.errors import MammoviewError
    from mammoview.search.library import Library
    from mammoview.values.search import Options

__all__ = [
    "Answer",
    "Library",
    "MammoviewError",
    "Options",
    "build_library",
    "describe",
    "fetch_weights",
    "open_film",
    "query",
    "segment",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'mammoview' has no attribute {name!r}")
    return getattr(import_module("mammoview.api"), name)
