"""The Image menu."""

from functools import partial

from mammoview.gui.commands.command import (
    Command,
    CommandContext,
    MenuEntry,
    MenuItems,
    define_command,
    define_dynamic_menu,
    define_toggle,
)
from mammoview.gui.commands.predicates import EnabledPredicate, has_image
from mammoview.gui.viewer.display_options import Tool

WINDOW_STEP = 0.04


def create_tool_command(
    name: Tool, text: str, shortcuts: str, is_enabled: EnabledPredicate = has_image
) -> Command:
    """Return a command that selects the tool `name`, or the default tool if `name` is already active."""

    def is_tool_active(context: CommandContext) -> bool:
        return context.viewer.tool == name

    def toggle_tool(context: CommandContext) -> None:
        context.viewer.set_tool("look" if is_tool_active(context) else name)

    return Command(
        f"tool {name}", text, shortcuts, toggle_tool, is_enabled, is_tool_active, is_exclusive=True
    )


def is_magnifier_enabled(context: CommandContext) -> bool:
    """Return whether the magnifier is on."""
    return context.viewer.options.show_magnifier


@define_toggle("magnifier", "&Magnifier", "M", is_magnifier_enabled, has_image)
def toggle_magnifier(context: CommandContext, checked: bool) -> None:
    """Turn the magnifier on or off."""
    context.viewer.set_magnifier_enabled(checked)


@define_dynamic_menu("windows", "Stored &windows")
def list_voi_windows(context: CommandContext) -> MenuItems:
    """Return a menu item per VOI window of the active image."""
    viewer = context.viewer
    return [
        (name, partial(viewer.select_window, index)) for index, name in enumerate(viewer.get_window_names())
    ]


@define_command("next window", "&Next stored window", "W", has_image)
def select_next_window(context: CommandContext) -> None:
    """Cycle to the next VOI window of the active image."""
    context.viewer.select_next_window()


@define_command("reset window", "Re&set the window", "Shift+W", has_image)
def reset_window(context: CommandContext) -> None:
    """Restore the default VOI window."""
    context.viewer.reset_window()


@define_command("brighter", "&Brighter", "Alt+Up", has_image)
def increase_brightness(context: CommandContext) -> None:
    """Shift the window center by `WINDOW_STEP` of its width to brighten the image."""
    context.viewer.adjust_window(WINDOW_STEP, 0)


@define_command("darker", "Dar&ker", "Alt+Down", has_image)
def decrease_brightness(context: CommandContext) -> None:
    """Shift the window center by `WINDOW_STEP` of its width to darken the image."""
    context.viewer.adjust_window(-WINDOW_STEP, 0)


@define_command("harder", "More &contrast", "Alt+Right", has_image)
def increase_contrast(context: CommandContext) -> None:
    """Narrow the window by one step."""
    context.viewer.adjust_window(0, WINDOW_STEP)


@define_command("softer", "L&ess contrast", "Alt+Left", has_image)
def decrease_contrast(context: CommandContext) -> None:
    """Widen the window by one step."""
    context.viewer.adjust_window(0, -WINDOW_STEP)


def is_inverted(context: CommandContext) -> bool:
    """Return whether the grayscale is inverted."""
    return context.viewer.options.invert_grayscale


@define_toggle("invert", "&Invert", "I", is_inverted, has_image)
def toggle_inversion(context: CommandContext, checked: bool) -> None:
    """Set whether the grayscale is inverted."""
    context.viewer.set_inverted(checked)


MENU: tuple[MenuEntry, ...] = (
    create_tool_command("look", "&Look up by clicking", "K"),
    create_tool_command("pan", "&Pan only", "Shift+K"),
    create_tool_command("window", "&Drag to window", "D"),
    toggle_magnifier,
    None,
    list_voi_windows,
    select_next_window,
    reset_window,
    increase_brightness,
    decrease_brightness,
    increase_contrast,
    decrease_contrast,
    toggle_inversion,
)
