"""The Show menu: visibility of overlays, corner text and panels."""

from mammoview.gui.commands.command import Command, CommandContext, MenuEntry, define_command, define_toggle
from mammoview.gui.commands.predicates import EnabledPredicate, is_always_enabled
from mammoview.session.session import Session


def create_overlay_toggle(name: str, text: str, shortcuts: str) -> Command:
    """Return a checkable command that shows or hides the overlay `name`."""

    def is_visible(context: CommandContext) -> bool:
        return name not in context.viewer.options.hidden_overlays

    @define_toggle(f"overlay {name}", text, shortcuts, is_visible)
    def toggle_overlay(context: CommandContext, checked: bool) -> None:
        context.viewer.set_overlay_visible(name, checked)

    return toggle_overlay


def has_case(session: Session) -> bool:
    """Return whether a library study or a quiz round is open."""
    return bool(session.worklist.library_exam or session.teaching.current_round)


def create_panel_toggle(
    name: str, text: str, shortcuts: str, is_enabled: EnabledPredicate = is_always_enabled
) -> Command:
    """Return a checkable command that raises or hides the panel `name`."""

    def is_raised(context: CommandContext) -> bool:
        return context.docks.is_panel_raised(name)

    @define_toggle(name, text, shortcuts, is_raised, is_enabled)
    def toggle_panel(context: CommandContext, checked: bool) -> None:
        context.docks.set_panel_visible(name, checked)

    return toggle_panel


def are_outlines_visible(context: CommandContext) -> bool:
    """Return whether overlays are visible."""
    return context.viewer.options.show_outlines


@define_toggle("outlines", "All &outlines", "O", are_outlines_visible)
def toggle_outlines(context: CommandContext, checked: bool) -> None:
    """Show or hide all overlays."""
    context.viewer.set_outlines_visible(checked)


def are_outlines_filled(context: CommandContext) -> bool:
    """Return whether segmentation outlines are filled."""
    return context.viewer.options.fill_outlines


@define_toggle("fills", "&Fill the outlines", "Shift+O", are_outlines_filled)
def toggle_outline_fill(context: CommandContext, checked: bool) -> None:
    """Set whether segmentation outlines are filled."""
    context.viewer.set_outlines_filled(checked)


def is_corner_text_visible(context: CommandContext) -> bool:
    """Return whether the corner text is visible."""
    return context.viewer.options.show_corner_text


@define_toggle("corners", "&Corner text", "Shift+P", is_corner_text_visible)
def toggle_corner_text(context: CommandContext, checked: bool) -> None:
    """Show or hide the corner text."""
    context.viewer.set_corner_text_visible(checked)


def is_technique_visible(context: CommandContext) -> bool:
    """Return whether the corner text includes birth date, institution and technique."""
    return context.viewer.options.show_technique


@define_toggle("technique", "Birth &date, institution and technique", "Ctrl+Alt+P", is_technique_visible)
def toggle_technique(context: CommandContext, checked: bool) -> None:
    """Set whether the corner text includes birth date, institution and technique."""
    context.viewer.set_technique_visible(checked)


def are_patient_details_visible(context: CommandContext) -> bool:
    """Return whether patient details are visible."""
    return context.session.worklist.shows_patient_details


@define_toggle("patient", "&Patient details", "P", are_patient_details_visible)
def toggle_patient_details(context: CommandContext, checked: bool) -> None:
    """Show or hide patient details throughout the window."""
    context.session.worklist.set_patient_details_visible(checked)


@define_command("layout", "Reset the la&yout", "Ctrl+F9")
def reset_layout(context: CommandContext) -> None:
    """Restore the default panel layout."""
    context.docks.reset_layout()


def is_full_screen(context: CommandContext) -> bool:
    """Return whether the window is in full-screen mode."""
    return context.window.isFullScreen()


@define_toggle("full screen", "Full scree&n", "F11", is_full_screen)
def toggle_full_screen(context: CommandContext, checked: bool) -> None:
    """Enter or leave full-screen mode."""
    if checked:
        context.window.showFullScreen()
    else:
        context.window.showNormal()


MENU: tuple[MenuEntry, ...] = (
    toggle_outlines,
    create_overlay_toggle("breast", "&Breast outline", "Alt+1"),
    create_overlay_toggle("labels", "&Labels and artefacts", "Alt+2"),
    create_overlay_toggle("pectoral", "Pectoral &muscle", "Alt+3"),
    create_overlay_toggle("region", "&Region", "Alt+4"),
    create_overlay_toggle("candidates", "C&andidates", "Alt+5"),
    create_overlay_toggle("implant", "Implant", "Alt+6"),
    create_overlay_toggle("calcifications", "Calcifications", "Alt+7"),
    create_overlay_toggle("planes", "The file's o&verlays", "Alt+8"),
    create_overlay_toggle("imported", "Annotations from ot&her programs", "Alt+9"),
    create_overlay_toggle("CAD", "CAD marks", "Alt+0"),
    toggle_outline_fill,
    None,
    toggle_corner_text,
    toggle_technique,
    toggle_patient_details,
    None,
    create_panel_toggle("steps panel", "&Steps", "F6"),
    create_panel_toggle("studies panel", "St&udies", "F7"),
    create_panel_toggle("findings panel", "Findin&gs", "Shift+F7"),
    create_panel_toggle("case panel", "Case", "Shift+F6", has_case),
    create_panel_toggle("method panel", "S&election", "Shift+F8"),
    create_panel_toggle("gallery panel", "S&imilar cases", "F8"),
    create_panel_toggle("strip", "S&trip of steps", "F9"),
    reset_layout,
    toggle_full_screen,
)
