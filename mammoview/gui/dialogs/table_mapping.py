"""Editor that maps a table's headings and values to mammoview's columns and vocabulary."""

from functools import partial
from typing import TYPE_CHECKING, Literal

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QComboBox, QFormLayout, QLineEdit, QWidget

from mammoview.gui.dialogs.wheel_filter import disable_combo_wheel
from mammoview.gui.widgets import (
    create_column,
    create_combo_box,
    create_label,
    create_row,
    create_scroll_area,
    select_combo_value,
    wrap_layout,
)
from mammoview.sources.tables.columns import CASE_COLUMNS
from mammoview.sources.tables.mapping import TableMapping

if TYPE_CHECKING:
    from mammoview.sources.tables.case_table import TablePreview
    from mammoview.sources.tables.table_reader import UnknownValue

IGNORE_COLUMN, RETAIN_COLUMN, UNMAPPED = "leave out", "keep", ""
MAX_UNKNOWN_VALUE_COUNT = 60
_PLACEHOLDER_ITEM = {UNMAPPED: "Choose…"}
_XY_ORIGIN_TITLES = {"centre": "the lesion's centre", "corner": "the top left corner of its box"}
_MAX_LABEL_LENGTH = 40


class TableMappingEditor(QWidget):
    """One combo box per heading and per unrecognized value, and a field for the file path pattern."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.column_combos: dict[str, QComboBox] = {}
        self.value_combos: dict[tuple[str, str], QComboBox] = {}
        self.xy_origin_combo: QComboBox | None = None
        self._column_mappings: dict[str, str] = {}
        self._value_mappings: dict[tuple[str, str], str] = {}
        self._unknown_values: dict[tuple[str, str], UnknownValue] = {}
        """Keyed by (column, text). Mapped values stay listed, so that their mapping can be changed."""
        self._xy_origin: Literal["centre", "corner"] | None = None
        self._column_area, self._value_area = create_scroll_area(QWidget()), create_scroll_area(QWidget())
        self.file_pattern_edit = QLineEdit(
            placeholderText="Only if no column has them: images/{patient}/{image}.dcm"
        )
        self.file_pattern_edit.setAccessibleName("Pattern of the image paths")
        self.file_pattern_edit.editingFinished.connect(self._on_pattern_edited)
        forms_row = create_row(
            create_column(create_label("Headings", "heading"), self._column_area),
            create_column(create_label("Questions", "heading"), self._value_area),
        )
        self.setLayout(
            create_column(forms_row, create_row(create_label("Image paths"), self.file_pattern_edit))
        )

    @property
    def mapping(self) -> TableMapping:
        """The mapping that the user has entered so far."""
        column_mappings = self._column_mappings.items()
        return TableMapping(
            columns={meaning: heading for heading, meaning in column_mappings if meaning in CASE_COLUMNS},
            values={key: meaning for key, meaning in self._value_mappings.items() if meaning},
            retained=tuple(heading for heading, meaning in column_mappings if meaning == RETAIN_COLUMN),
            ignored=tuple(heading for heading, meaning in column_mappings if meaning == IGNORE_COLUMN),
            file_pattern=self.file_pattern_edit.text().strip() or None,
            xy=self._xy_origin,
        )

    def clear_mappings(self) -> None:
        """Discard the column, value and coordinate origin mappings."""
        self._column_mappings, self._value_mappings, self._unknown_values, self._xy_origin = {}, {}, {}, None

    def show_preview(self, preview: TablePreview) -> None:
        """Display the headings and unknown values of `preview`, rebuilding only forms that changed."""
        self._unknown_values |= {
            (value.column, value.text): value for value in preview.unknown_values[:MAX_UNKNOWN_VALUE_COUNT]
        }
        if self.column_combos.keys() != {heading.text for heading in preview.headings}:
            self._populate_columns(preview)
        for heading in preview.headings:
            meaning = next(iter(heading.columns), RETAIN_COLUMN if heading.is_retained else IGNORE_COLUMN)
            select_combo_value(
                self.column_combos[heading.text], UNMAPPED if heading.suspected_column else meaning
            )
        if not self.value_combos or (list(self.value_combos), preview.needs_xy_mode) != (
            list(self._unknown_values),
            bool(self.xy_origin_combo),
        ):
            self._populate_values(preview)

    def _populate_columns(self, preview: TablePreview) -> None:
        meanings = {IGNORE_COLUMN: "Leave out", RETAIN_COLUMN: "Keep as it is"} | {
            column: column for column in CASE_COLUMNS
        }
        form, self.column_combos = QFormLayout(), {}
        # List headings that need the user's decision first.
        for heading in sorted(
            preview.headings, key=lambda heading: (not heading.suspected_column, not heading.is_ignored)
        ):
            combo = self.column_combos[heading.text] = create_combo_box(
                f"Meaning of {heading.text}", meanings
            )
            combo.setPlaceholderText(_PLACEHOLDER_ITEM[UNMAPPED])
            combo.activated.connect(partial(self._on_column_mapped, heading.text))
            form.addRow(create_label(heading.text[:_MAX_LABEL_LENGTH]), combo)
        self._column_area.setWidget(disable_combo_wheel(wrap_layout(form)))

    def _populate_values(self, preview: TablePreview) -> None:
        form, self.value_combos, self.xy_origin_combo = QFormLayout(), {}, None
        if preview.needs_xy_mode:
            combo = self.xy_origin_combo = create_combo_box(
                "What x and y are", _PLACEHOLDER_ITEM | _XY_ORIGIN_TITLES
            )
            select_combo_value(combo, self._xy_origin or UNMAPPED)
            combo.activated.connect(partial(self._on_xy_origin_selected, combo))
            form.addRow(create_label("x and y are"), combo)
        for key, unknown_value in self._unknown_values.items():
            text = f"{unknown_value.column} “{unknown_value.text[:_MAX_LABEL_LENGTH]}” means"
            combo = self.value_combos[key] = create_combo_box(
                text, _PLACEHOLDER_ITEM | {meaning: meaning for meaning in unknown_value.choices}
            )
            combo.setToolTip(f"Rows that say this: {unknown_value.row_count:,}")
            select_combo_value(combo, self._value_mappings.get(key, UNMAPPED))
            combo.activated.connect(partial(self._on_value_mapped, key))
            form.addRow(create_label(text), combo)
        if not form.rowCount():
            form.addRow(create_label("None.", "muted"))
        self._value_area.setWidget(disable_combo_wheel(wrap_layout(form)))

    def _on_column_mapped(self, heading: str, _: int) -> None:
        meaning = self.column_combos[heading].currentData()
        other_mappings = {
            other_heading: column
            for other_heading, column in self._column_mappings.items()
            if column != meaning or column not in CASE_COLUMNS
        }
        self._column_mappings = other_mappings | {heading: meaning}
        # A column's value mappings are invalid once it is assigned to another heading.
        unchanged_columns = {
            combo.currentData() for text, combo in self.column_combos.items() if text != heading
        } - {meaning}
        self._unknown_values = {
            key: value for key, value in self._unknown_values.items() if value.column in unchanged_columns
        }
        self._value_mappings = {
            key: mapped_value
            for key, mapped_value in self._value_mappings.items()
            if key in self._unknown_values
        }
        self.changed.emit()

    def _on_value_mapped(self, key: tuple[str, str], _: int) -> None:
        self._value_mappings[key] = self.value_combos[key].currentData()
        self.changed.emit()

    def _on_xy_origin_selected(self, combo: QComboBox, _: int) -> None:
        self._xy_origin = combo.currentData() or None
        self.changed.emit()

    def _on_pattern_edited(self) -> None:
        if self.file_pattern_edit.isModified():
            self.file_pattern_edit.setModified(False)
            self.changed.emit()
