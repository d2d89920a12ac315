"""Menu entry types, the decorators that declare them, and the context passed to their handlers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from PySide6.QtWidgets import QWidget

from mammoview.gui.commands.predicates import EnabledPredicate, is_always_enabled
from mammoview.gui.controllers.cases import CaseController
from mammoview.gui.controllers.exports import ExportController
from mammoview.gui.controllers.files import FileController
from mammoview.gui.controllers.help import HelpController
from mammoview.gui.docks import DockManager
from mammoview.gui.panels.step_strip import StepStrip
from mammoview.gui.viewer.widget import Viewer
from mammoview.session.session import Session


@dataclass(frozen=True)
class CommandContext:
    """The objects that a command handler may act on."""

    session: Session
    viewer: Viewer
    window: QWidget
    """The main window as a plain widget, to close it or to parent dialogs."""
    docks: DockManager
    step_strip: StepStrip
    file_controller: FileController
    export_controller: ExportController
    case_controller: CaseController
    help_controller: HelpController


CommandHandler = Callable[[CommandContext], None]
CheckedPredicate = Callable[[CommandContext], bool]
MenuItems = Iterable[tuple[str, Callable[[], object]]]


@dataclass(frozen=True)
class Command:
    """A menu action. `name` is its key in `MenuManager.actions`; `text` may contain a Qt mnemonic."""

    name: str
    text: str
    shortcuts: str
    """Qt key sequences, separated by "; "."""
    handler: CommandHandler
    is_enabled: EnabledPredicate = is_always_enabled
    is_checked: CheckedPredicate | None = None
    """If set, the action is checkable and displays this state."""
    is_exclusive: bool = False
    """Whether the action is displayed as a radio button."""


@dataclass(frozen=True)
class DynamicMenu:
    """A submenu that is repopulated from `get_items` each time it opens."""

    name: str
    text: str
    get_items: Callable[[CommandContext], MenuItems]


class FilterMenuPlaceholder:
    """The position at which the gallery's filter menu is inserted."""


MenuEntry = Command | DynamicMenu | FilterMenuPlaceholder | None
"""None is a separator."""


def define_command(
    name: str, text: str, shortcuts: str, is_enabled: EnabledPredicate = is_always_enabled
) -> Callable[[CommandHandler], Command]:
    """Return a decorator that turns a handler into a `Command`."""
    return lambda handler: Command(name, text, shortcuts, handler, is_enabled)


def define_toggle(
    name: str,
    text: str,
    shortcuts: str,
    is_checked: CheckedPredicate,
    is_enabled: EnabledPredicate = is_always_enabled,
) -> Callable[[Callable[[CommandContext, bool], None]], Command]:
    """Return a decorator that turns a setter into a checkable `Command`.

    The setter receives the new state, which is the negation of `is_checked`.
    """

    def create_command(set_checked: Callable[[CommandContext, bool], None]) -> Command:
        return Command(
            name,
            text,
            shortcuts,
            lambda context: set_checked(context, not is_checked(context)),
            is_enabled,
            is_checked,
        )

    return create_command


def define_dynamic_menu(
    name: str, text: str
) -> Callable[[Callable[[CommandContext], MenuItems]], DynamicMenu]:
    """Return a decorator that turns a provider of (text, callback) pairs into a `DynamicMenu`."""
    return lambda get_items: DynamicMenu(name, text, get_items)
