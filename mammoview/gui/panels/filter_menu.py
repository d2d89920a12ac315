"""Menu that filters the gallery by case labels, BI-RADS terms or free text."""

from functools import partial

from PySide6.QtWidgets import QLineEdit, QMenu, QWidget, QWidgetAction

from mammoview.gui.widgets import escape_mnemonics
from mammoview.session.formatting import TERM_TITLES, capitalize_first, format_filters
from mammoview.session.libraries.library_set import LabelVocabulary
from mammoview.session.session import Session

FILTER_TITLES = {"pathologies": "Pathology", "findings": "Finding", "densities": "Density"}
"""Submenu titles keyed by field name, which is the same in `Options` and `LabelVocabulary`."""


class FilterMenu(QMenu):
    """Checkable filter values, populated from the searched libraries each time the menu opens."""

    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__("&Filter", parent)
        self._search, self._library_manager = session.search, session.library_manager
        self.text_edit = QLineEdit(placeholderText="Words, then Enter")
        self.text_edit.setAccessibleName("Words in a case's title, note or terms")
        self.text_edit.setToolTip(self.text_edit.accessibleName())
        self.text_edit.returnPressed.connect(self._on_text_entered)
        self.submenus: dict[str, QMenu] = {}
        self.addAction("Clear filters", self._clear_filters)
        field = QWidgetAction(self)
        field.setDefaultWidget(self.text_edit)
        self.addAction(field)
        for titles in (FILTER_TITLES, TERM_TITLES):
            self.addSeparator()
            self.submenus |= {name: self.addMenu(title) for name, title in titles.items()}
        self.aboutToShow.connect(self._populate_menus)

    @property
    def active_filter_count(self) -> int:
        return len(format_filters(self._search.options)) + bool(self._search.options.text)

    def _populate_menus(self) -> None:
        library_set, options = self._library_manager.library_set, self._search.options
        vocabulary = library_set.vocabulary if library_set else LabelVocabulary()
        self.text_edit.setText(options.text)
        for name in FILTER_TITLES:
            self._populate_submenu(name, name, {value: value for value in getattr(vocabulary, name)})
        # An active term stays listed after its library is closed, so that it can be unchecked.
        terms = sorted(options.terms.union(vocabulary.terms))
        for name in TERM_TITLES:
            self._populate_submenu(
                name, "terms", {value: (term, value) for term, value in terms if term == name}
            )

    def _populate_submenu(self, name: str, option: str, values: dict[str, object]) -> None:
        menu, active_values = self.submenus[name], getattr(self._search.options, option)
        menu.clear()
        for text, value in values.items():
            action = menu.addAction(
                escape_mnemonics(capitalize_first(text)), partial(self._toggle_filter, option, value)
            )
            action.setCheckable(True)
            action.setChecked(value in active_values)
        count = len(active_values.intersection(values.values()))
        menu.setTitle((FILTER_TITLES | TERM_TITLES)[name] + f" ({count})" * bool(count))
        menu.menuAction().setVisible(bool(values))

    def _clear_filters(self) -> None:
        self._search.set_options(text="", **dict.fromkeys([*FILTER_TITLES, "terms"], frozenset()))

    def _toggle_filter(self, option: str, value: object) -> None:
        self._search.set_options(**{option: getattr(self._search.options, option) ^ {value}})

    def _on_text_entered(self) -> None:
        self._search.set_options(text=self.text_edit.text().strip())
        self.close()
