"""Preferences stored in an INI file through QSettings."""

import json
from pathlib import Path
from typing import Any

from PySide6.QtCore import QSettings

from mammoview.session.preference_schema import parse_preference
from mammoview.session.preferences import Preferences


class IniPreferences(Preferences):
    """Preferences stored as JSON values in `preferences.ini`."""

    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        self._settings = QSettings(str(directory / "preferences.ini"), QSettings.Format.IniFormat)

    def get_value(self, name: str, default: Any = None) -> Any:
        """Return the stored value, or `default` if it is absent or invalid."""
        try:
            return parse_preference(name, json.loads(str(self._settings.value(name, ""))))
        except ValueError, RecursionError:
            return default

    def set_value(self, name: str, value: object) -> None:
        """Store `value`, which must be JSON-serializable, under `name`."""
        self._settings.setValue(name, json.dumps(value))

    def sync_file(self) -> None:
        """Flush pending changes to the file."""
        self._settings.sync()
