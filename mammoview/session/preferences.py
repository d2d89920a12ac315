"""Persistent preferences, and the paths of the user's data."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from platformdirs import user_data_path

MAX_RECENT_PATH_COUNT = 10
ANNOTATIONS_DIRECTORY_NAME = "marks"


def get_data_directory() -> Path:
    """Return the platform's per-user data directory for mammoview."""
    return user_data_path("mammoview", appauthor=False)


class Preferences(ABC):
    """A store of JSON-serializable values by name, and the paths under the data directory."""

    def __init__(self, directory: Path) -> None:
        # Recent files may be named after patients.
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.data_directory = directory
        self.libraries_directory = directory / "libraries"
        self.annotations_directory = directory / ANNOTATIONS_DIRECTORY_NAME
        self.teaching_results_path = directory / "teaching.json"
        self.error_log_path = directory / "errors.log"

    @abstractmethod
    def get_value(self, name: str, default: Any = None) -> Any:
        """Return the preference `name`, or `default` if it is unset or invalid."""

    @abstractmethod
    def set_value(self, name: str, value: object) -> None:
        """Store `value` as the preference `name`."""

    def clear_recent_files(self) -> None:
        """Clear the recent files and the last study, whose paths may identify patients."""
        self.set_value("recent", [])
        self.set_value("last study", [])

    def add_recent_path(self, name: str, path: Path) -> None:
        """Move `path` to the front of the list `name`, which holds at most `MAX_RECENT_PATH_COUNT` paths."""
        paths = dict.fromkeys([str(path.absolute()), *self.get_value(name, [])])
        self.set_value(name, list(paths)[:MAX_RECENT_PATH_COUNT])
