"""Build actions, menus and the toolbar from the declared commands, and sync them with the session."""

from functools import partial

from PySide6.QtGui import QAction, QActionGroup, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu, QToolBar

from mammoview.gui.commands import (
    annotations,
    file,
    help,
    image,
    library,
    search,
    segmentation,
    view,
    visibility,
)
from mammoview.gui.commands.command import (
    Command,
    CommandContext,
    DynamicMenu,
    FilterMenuPlaceholder,
    MenuEntry,
)
from mammoview.gui.widgets import escape_mnemonics, format_shortcut, get_action_text

MENUS: dict[str, tuple[MenuEntry, ...]] = {
    "&File": file.MENU,
    "&Steps": segmentation.MENU,
    "&View": view.MENU,
    "&Image": image.MENU,
    "&Annotations": annotations.MENU,
    "Sh&ow": visibility.MENU,
    "Loo&kup": search.MENU,
    "&Library": library.MENU,
    "&Help": help.MENU,
}
COMMANDS = {entry.name: entry for menu in MENUS.values() for entry in menu if isinstance(entry, Command)}
TOOLBAR_SECTIONS = (
    {"open": "Open", "browse": "Library"},
    {"hang one": "One view", "hang pair": "Pair", "hang four": "Four", "hang prior": "Prior"},
    {"fit": "Fit", "true size": "True size", "pixels": "1:1"},
    {"tool look": "Look up", "tool circle": "Circle", "tool ruler": "Ruler", "tool window": "Window"},
    {"magnifier": "Magnifier", "invert": "Invert", "outlines": "Outlines"},
    {"undo": "Undo", "redo": "Redo"},
)


class MenuManager:
    """Owns a QAction per command.

    Construction has two phases: panels need the actions for their buttons, and `bind_context` needs the
    panels.
    """

    def __init__(self, window: QMainWindow) -> None:
        self._window = window
        self.actions = {name: self._create_action(command) for name, command in COMMANDS.items()}
        self.top_level_menus = [window.menuBar().addMenu(title) for title in MENUS]
        self.dynamic_menus: dict[str, QMenu] = {}

    def bind_context(self, context: CommandContext, filter_menu: QMenu) -> None:
        """Connect the actions to their handlers, populate the menus and add the toolbar."""
        self._context = context
        for name, action in self.actions.items():
            action.triggered.connect(partial(self._run_command, COMMANDS[name]))
        for menu, entries in zip(self.top_level_menus, MENUS.values(), strict=True):
            menu.aboutToShow.connect(self.update_actions)
            for entry in entries:
                match entry:
                    case Command():
                        menu.addAction(self.actions[entry.name])
                    case DynamicMenu():
                        submenu = self.dynamic_menus[entry.name] = menu.addMenu(entry.text)
                        submenu.aboutToShow.connect(partial(self._populate_menu, submenu, entry))
                    case FilterMenuPlaceholder():
                        menu.addMenu(filter_menu)
                    case None:
                        menu.addSeparator()
        self._window.addToolBar(self._create_toolbar())
        session = context.session
        for event in (
            session.worklist.images_changed,
            session.worklist.loading_finished,
            session.annotation_editor.changed,
            session.search.gallery_changed,
            session.search.segmentation_changed,
            session.library_manager.changed,
            session.library_evaluator.changed,
            session.teaching.changed,
            session.match_browser.current_match_changed,
        ):
            event.connect(self.update_actions)

    def update_actions(self) -> None:
        """Update the enabled and checked state of every action."""
        for name, action in self.actions.items():
            command = COMMANDS[name]
            action.setEnabled(command.is_enabled(self._context.session))
            if command.is_checked:
                action.setChecked(command.is_checked(self._context))

    def _run_command(self, command: Command, checked: bool = False) -> None:
        command.handler(self._context)
        self.update_actions()

    def _create_action(self, command: Command) -> QAction:
        action = QAction(command.text, self._window)
        action.setShortcuts(QKeySequence.listFromString(command.shortcuts))
        action.setToolTip(f"{get_action_text(action)} ({format_shortcut(action)})")
        action.setCheckable(command.is_checked is not None)
        if command.is_exclusive:
            # A single-action group only gives the radio indicator. `update_actions` sets the state.
            QActionGroup(self._window).addAction(action)
        return action

    def _create_toolbar(self) -> QToolBar:
        toolbar = QToolBar("Tools", movable=False)
        toolbar.setObjectName("tools")
        for section in TOOLBAR_SECTIONS:
            if toolbar.actions():
                toolbar.addSeparator()
            for name, text in section.items():
                self.actions[name].setIconText(text)
                toolbar.addAction(self.actions[name])
        return toolbar

    def _populate_menu(self, menu: QMenu, dynamic_menu: DynamicMenu) -> None:
        menu.clear()
        for text, callback in dynamic_menu.get_items(self._context):
            menu.addAction(escape_mnemonics(text)).triggered.connect(lambda *_, callback=callback: callback())
        if menu.isEmpty():
            menu.addAction("None yet").setEnabled(False)
