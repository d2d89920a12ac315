"""The Steps menu: segmentation edits, presets and named settings."""

from functools import partial

from mammoview.gui.commands.command import (
    CommandContext,
    MenuEntry,
    MenuItems,
    define_command,
    define_dynamic_menu,
    define_toggle,
)
from mammoview.gui.commands.image import create_tool_command
from mammoview.gui.commands.predicates import can_redo, can_undo, has_breast_segmentation, has_segmentation
from mammoview.gui.dialogs.prompts import NameDialog
from mammoview.values.presets import DEFAULT_PRESET, PAPER_PRESET


@define_command("undo", "&Undo", "Ctrl+Z", can_undo)
def undo_edit(context: CommandContext) -> None:
    """Undo the last edit of the active image."""
    context.session.worklist.step_history(-1)


@define_command("redo", "&Redo", "Ctrl+Shift+Z; Ctrl+Y", can_redo)
def redo_edit(context: CommandContext) -> None:
    """Redo the last undone edit of the active image."""
    context.session.worklist.step_history(1)


@define_command("reset", "Make every step &automatic", "Ctrl+0", has_segmentation)
def reset_segmentation(context: CommandContext) -> None:
    """Discard the manual segmentation settings of the active image."""
    context.session.search.reset_settings()


def is_pectoral_disabled(context: CommandContext) -> bool:
    """Return whether the user declared that there is no pectoral muscle (an empty edge)."""
    return context.session.search.settings.pectoral_edge == ()


@define_toggle(
    "no pectoral", "There is &no pectoral muscle", "Shift+E", is_pectoral_disabled, has_breast_segmentation
)
def toggle_no_pectoral(context: CommandContext, checked: bool) -> None:
    """Remove the pectoral muscle if `checked`, else detect it automatically."""
    context.session.search.update_settings(pectoral_edge=() if checked else None)


def is_paper_preset(context: CommandContext) -> bool:
    """Return whether the paper's preset is active."""
    return context.session.search.preset == PAPER_PRESET


@define_toggle("paper", "Use the &paper's steps", "Ctrl+Shift+A", is_paper_preset)
def toggle_paper_preset(context: CommandContext, checked: bool) -> None:
    """Select the paper's preset if `checked`, else the default preset."""
    context.session.search.set_preset(PAPER_PRESET if checked else DEFAULT_PRESET)


@define_command("next step", "Show the image after the ne&xt step", "S", has_segmentation)
def show_next_step(context: CommandContext) -> None:
    """Preview the output of the next preprocessing step."""
    context.step_strip.select_next_step()


@define_command("save settings", "&Save the settings as…", "Ctrl+S")
def save_settings(context: CommandContext) -> None:
    """Prompt for a name and save the current settings under it."""
    explanation = (
        "Saves the preset, the thresholds, the features and the selection. A name in use is replaced."
    )
    NameDialog(
        context.window, "Save the settings", explanation, context.session.named_settings.save_settings
    ).open()


@define_dynamic_menu("settings", "&Load settings")
def list_settings_to_load(context: CommandContext) -> MenuItems:
    """Return a menu item per named settings entry, which applies it."""
    named_settings = context.session.named_settings
    return [(name, partial(named_settings.apply_settings, name)) for name in named_settings.names]


@define_dynamic_menu("forget", "&Forget settings")
def list_settings_to_delete(context: CommandContext) -> MenuItems:
    """Return a menu item per named settings entry, which deletes it."""
    named_settings = context.session.named_settings
    return [(name, partial(named_settings.delete_settings, name)) for name in named_settings.names]


MENU: tuple[MenuEntry, ...] = (
    undo_edit,
    redo_edit,
    reset_segmentation,
    None,
    create_tool_command("circle", "Draw the region as a &circle", "C"),
    create_tool_command("pectoral", "Drag the pectoral &edge", "E", has_breast_segmentation),
    toggle_no_pectoral,
    None,
    toggle_paper_preset,
    show_next_step,
    None,
    save_settings,
    list_settings_to_load,
    list_settings_to_delete,
)
