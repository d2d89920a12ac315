"""The Help menu."""

from mammoview.gui.commands.command import CommandContext, MenuEntry, define_command
from mammoview.gui.dialogs.help import GuideDialog


@define_command("guide", "Reader's &guide", "F1")
def show_guide(context: CommandContext) -> None:
    """Open the reader's guide."""
    GuideDialog(context.window).show()


@define_command("shortcuts", "&Shortcuts", "?; Ctrl+/")
def show_shortcuts(context: CommandContext) -> None:
    """Open the list of shortcuts and mouse gestures."""
    context.help_controller.show_shortcuts()


@define_command("about", "&About mammoview", "Ctrl+F1")
def show_about(context: CommandContext) -> None:
    """Open the About dialog."""
    context.help_controller.show_about()


MENU: tuple[MenuEntry, ...] = (
    show_guide,
    show_shortcuts,
    show_about,
)
