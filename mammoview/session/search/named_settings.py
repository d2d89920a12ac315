"""Named sets of segmentation settings and search options, without image-specific coordinates."""

from contextlib import suppress
from functools import partial

from msgspec import Struct, ValidationError, field

from mammoview.errors import MammoviewError
from mammoview.json_store import JsonStore, from_builtins
from mammoview.session.annotation_store.schema import ThresholdsRecord
from mammoview.session.pending_writes import PendingWrites
from mammoview.session.preferences import Preferences
from mammoview.session.search.coordinator import SearchCoordinator
from mammoview.values.presets import get_preset
from mammoview.values.search import SelectionLabel

VERSION = 2
"""Version 1 was the value of `settings` in preferences.ini."""


class NamedSettingsRecord(ThresholdsRecord, kw_only=True):
    """The stored form of one set of settings."""

    whole: bool | None = field(name="whole")
    features: str | None = field(name="features")
    method: str | None = field(name="method")
    label: SelectionLabel = field(name="label")
    parameters: tuple[tuple[str, int | float], ...] = field(name="parameters")


class SettingsDocument(Struct):
    """The schema of settings.json."""

    settings: dict[str, NamedSettingsRecord] = field(name="settings")


class NamedSettings:
    """Saves, applies and deletes named settings."""

    def __init__(self, preferences: Preferences, search: SearchCoordinator, writes: PendingWrites) -> None:
        self._preferences, self._search, self._writes = preferences, search, writes
        self._store = JsonStore(preferences.data_directory / "settings.json", SettingsDocument, VERSION)

    @property
    def names(self) -> list[str]:
        return sorted(self._read_records())

    def save_settings(self, name: str) -> None:
        """Save the current settings as `name`, replacing any of that name."""
        settings, options = self._search.settings, self._search.options
        record = NamedSettingsRecord(
            preset=settings.preset.name,
            breast_threshold=settings.breast_threshold,
            pectoral_threshold=settings.pectoral_threshold,
            region_method=settings.region_method,
            region_threshold=settings.region_threshold,
            calcification_threshold=settings.calcification_threshold,
            whole=options.whole,
            features=options.features,
            method=options.method,
            label=options.label,
            parameters=options.parameters,
        )
        self._write_record(name, record)

    def apply_settings(self, name: str) -> None:
        """Apply the settings saved as `name` to the active image and the search."""
        if (record := self._read_records().get(name)) is None:
            return self._search.settings_rejected.emit(f"No settings are saved as {name!r}.")
        self._search.update_settings(
            preset=get_preset(record.preset),
            breast_threshold=record.breast_threshold,
            pectoral_threshold=record.pectoral_threshold,
            region_method=record.region_method,
            region_threshold=record.region_threshold,
            calcification_threshold=record.calcification_threshold,
        )
        self._search.set_options(
            whole=record.whole,
            features=record.features,
            method=record.method,
            label=record.label,
            parameters=record.parameters,
        )

    def delete_settings(self, name: str) -> None:
        """Delete the settings saved as `name`, if they exist."""
        self._write_record(name, None)

    def _read_records(self) -> dict[str, NamedSettingsRecord]:
        try:
            return (self._store.read() or self._migrate_version_1()).settings
        except (MammoviewError, OSError) as error:
            self._search.settings_rejected.emit(str(error))
            return {}

    def _write_record(self, name: str, record: NamedSettingsRecord | None) -> None:
        def update_document(document: SettingsDocument | None) -> SettingsDocument:
            document = document or self._migrate_version_1()
            if record is None:
                document.settings.pop(name, None)
            else:
                document.settings[name] = record
            return document

        self._writes.submit(
            (self, name), f"The settings {name!r}", partial(self._store.update, update_document)
        )

    def _migrate_version_1(self) -> SettingsDocument:
        """Return the valid settings in preferences.ini, which apply until settings.json exists."""
        document, stored = SettingsDocument({}), self._preferences.get_value("settings", {})
        for name, content in stored.items():
            with suppress(ValidationError):
                document.settings[name] = from_builtins(content, NamedSettingsRecord)
        return document
