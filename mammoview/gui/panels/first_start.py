"""The page that offers the recommended collections, a local copy or the demo until a library is open."""

from collections.abc import Callable, Mapping

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QCheckBox, QWidget

from mammoview.gui.panels.welcome import create_prompt_button
from mammoview.gui.widgets import create_button, create_column, create_label, create_scroll_area, wrap_layout
from mammoview.session.libraries.recommended import RECOMMENDED_COLLECTIONS, format_download_size

_ALTERNATIVES = (
    (
        "downloaded directory",
        "Use a local copy…",
        "A folder with mini-MIAS, CBIS-DDSM or CDD-CESM, whole or in part.",
    ),
    ("demo", "Try the demo", "Synthetic images, made on this computer."),
)
_DOWNLOAD_HINT = (
    "You can search as soon as the first cases are in. "
    "Any choice first fetches the image model (88 MB), if it is missing."
)
_CHECKBOX_INDENT_PX = 20


class LibraryPrompt(QWidget):
    """The choice of a first library. `on_download` receives the names of the checked collections."""

    def __init__(self, actions: Mapping[str, QAction], on_download: Callable[[list[str]], object]) -> None:
        super().__init__()
        self.checkboxes: dict[str, QCheckBox] = {}
        self.download_button = create_button("", lambda: on_download(self._get_checked_names()))
        self.download_button.setMinimumHeight(34)
        layout = create_column(
            create_label("Choose a library of known cases", "heading"),
            create_label(
                "Similar cases are looked up in it. You can open an image meanwhile.", "muted", wrap=True
            ),
            margin=16,
        )
        layout.addSpacing(8)
        layout.addWidget(create_label("Recommended", "heading"))
        for name, collection in RECOMMENDED_COLLECTIONS.items():
            checkbox = self.checkboxes[name] = QCheckBox(
                f"{name}, about {format_download_size(collection.size_bytes)}"
            )
            checkbox.setChecked(True)
            checkbox.toggled.connect(self._update_download_button)
            description = create_label(f"{collection.content}. {collection.credit}.", "muted", wrap=True)
            terms = create_label(collection.terms, wrap=True)
            layout.addWidget(checkbox)
            for label in (description, terms):
                label.setIndent(_CHECKBOX_INDENT_PX)
                layout.addWidget(label)
            layout.addSpacing(4)
        layout.addWidget(self.download_button)
        layout.addWidget(create_label(_DOWNLOAD_HINT, "muted", wrap=True))
        for action_name, text, explanation in _ALTERNATIVES:
            layout.addSpacing(10)
            layout.addWidget(create_prompt_button(actions[action_name], text))
            layout.addWidget(create_label(explanation, "muted", wrap=True))
        layout.addSpacing(10)
        layout.addWidget(
            create_label(
                "For all-mias.tar.gz, a library pack or your own cases, see the Library menu.",
                "muted",
                wrap=True,
            )
        )
        layout.addStretch(1)
        self.scroll_area = create_scroll_area(wrap_layout(layout))
        self.setLayout(create_column(self.scroll_area))
        self._update_download_button()

    def _get_checked_names(self) -> list[str]:
        return [name for name, checkbox in self.checkboxes.items() if checkbox.isChecked()]

    def _update_download_button(self) -> None:
        size_bytes = sum(RECOMMENDED_COLLECTIONS[name].size_bytes for name in self._get_checked_names())
        size = f" {format_download_size(size_bytes)}" if size_bytes else ""
        self.download_button.setText(f"Accept the terms and download{size}")
        self.download_button.setEnabled(size_bytes > 0)
