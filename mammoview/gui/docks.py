"""Arrangement, visibility and persistence of the dock panels around the viewer."""

from collections.abc import Mapping

from PySide6.QtCore import QByteArray, Qt
from PySide6.QtWidgets import QDockWidget, QMainWindow, QScrollArea, QTabWidget, QWidget

from mammoview.gui.panels.gallery import GalleryPanel
from mammoview.session.preferences import Preferences

DockArea = Qt.DockWidgetArea
ON_DEMAND_PANELS = ("findings panel", "case panel")
"""Panels that stay hidden until they have content or the user opens them."""


class DockManager:
    """Owns the main window's dock widgets. `panels` maps panel names to them and to the step strip."""

    def __init__(
        self,
        window: QMainWindow,
        tabs: Mapping[str, tuple[str, QWidget]],
        gallery: GalleryPanel,
        strip: QWidget,
    ) -> None:
        """Create the docks.

        `tabs` maps the object name under which Qt saves each left dock's state to its title and widget.
        """
        self._window, self._gallery, self._strip = window, gallery, strip
        self._tabbed_docks = [self._create_dock(name, *tab) for name, tab in tabs.items()]
        for dock in self._tabbed_docks:
            dock.setTitleBarWidget(QWidget())  # The tab already shows the title.
        self._gallery_dock = self._create_dock("gallery panel", "Similar cases", gallery)
        self._gallery_dock.dockLocationChanged.connect(
            lambda area: gallery.apply_layout(
                wide=area in (DockArea.TopDockWidgetArea, DockArea.BottomDockWidgetArea)
            )
        )
        self.panels: dict[str, QWidget] = {
            dock.objectName(): dock for dock in (*self._tabbed_docks, self._gallery_dock)
        }
        self.panels["strip"] = strip
        window.setStyleSheet("QMainWindow > QTabBar::tab { padding: 5px 4px }")  # So that four titles fit.
        window.setTabPosition(DockArea.AllDockWidgetAreas, QTabWidget.TabPosition.North)

    def set_panel_visible(self, name: str, visible: bool = True) -> None:
        """Show and raise, or hide, the panel `name`."""
        self.panels[name].setVisible(visible)
        self.panels[name].raise_()

    def is_panel_raised(self, name: str) -> bool:
        """Return whether the panel `name` is visible and not behind another tab.

        Qt moves a dock whose tab is inactive to negative coordinates instead of hiding it.
        """
        panel = self.panels[name]
        return not panel.isHidden() and (panel.isWindow() or panel.geometry().right() >= 0)

    def reset_layout(self) -> None:
        """Restore the default layout: the gallery is right of the viewer, or below it in portrait."""
        window, gallery, (first_dock, *other_docks) = self._window, self._gallery_dock, self._tabbed_docks
        is_portrait = window.height() > window.width()
        hidden_names = [name for name in ON_DEMAND_PANELS if not self.panels[name].isVisible()]
        for dock in self._tabbed_docks:
            window.addDockWidget(DockArea.LeftDockWidgetArea, dock)
        gallery.setFloating(False)
        window.addDockWidget(
            DockArea.BottomDockWidgetArea if is_portrait else DockArea.RightDockWidgetArea, gallery
        )
        for name, widget in self.panels.items():
            widget.setVisible(name not in hidden_names)
        for dock in other_docks:
            window.tabifyDockWidget(first_dock, dock)
        first_dock.raise_()
        scroll_area = first_dock.findChild(QScrollArea)
        if scroll_area and (panel := scroll_area.widget()):
            window.resizeDocks(
                [first_dock], [panel.minimumSizeHint().width() + 16], Qt.Orientation.Horizontal
            )
        if is_portrait:
            window.resizeDocks([gallery], [round(window.height() * 0.3)], Qt.Orientation.Vertical)
        else:
            width = max(
                min(self._gallery.card_grid.compute_width(3), window.width() // 3),
                round(window.width() * 0.27),
            )
            window.resizeDocks([gallery], [width], Qt.Orientation.Horizontal)

    def restore_layout(self, preferences: Preferences) -> None:
        """Restore the saved window geometry and dock state, or else maximize with the default layout."""
        window = self._window
        geometry, state = (
            QByteArray.fromBase64(text.encode()) for text in preferences.get_value("layout", ["", ""])
        )
        if not window.restoreGeometry(geometry):
            window.resize(window.screen().availableSize())
            window.setWindowState(Qt.WindowState.WindowMaximized)
        self.reset_layout()
        window.restoreState(state)
        for name in ON_DEMAND_PANELS:
            self.panels[name].hide()
        self._strip.setVisible(preferences.get_value("strip", True))

    def save_layout(self, preferences: Preferences) -> None:
        """Save the window geometry and dock state, base64-encoded, to `preferences`."""
        layout = self._window.saveGeometry(), self._window.saveState()
        preferences.set_value("layout", [bytes(state.toBase64().data()).decode() for state in layout])
        preferences.set_value("strip", not self._strip.isHidden())

    def _create_dock(self, name: str, title: str, content: QWidget) -> QDockWidget:
        dock = QDockWidget(title, self._window)
        dock.setObjectName(name)
        dock.setWidget(content)
        return dock
