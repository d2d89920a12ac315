"""The View menu: hanging, zoom and frame navigation."""

from mammoview.gui.commands.command import Command, CommandContext, MenuEntry, define_command, define_toggle
from mammoview.gui.commands.predicates import has_image, has_multiple_frames
from mammoview.session.session import Session
from mammoview.session.studies.hanging_protocol import step_hanging_protocol
from mammoview.session.studies.worklist import HangingLayout


def create_hanging_command(hanging: HangingLayout, text: str, shortcuts: str) -> Command:
    """Return a radio command that selects the layout `hanging`."""

    def select_hanging(context: CommandContext) -> None:
        context.session.worklist.set_hanging(hanging)

    def is_selected(context: CommandContext) -> bool:
        return context.session.worklist.hanging == hanging

    return Command(
        f"hang {hanging}", text, shortcuts, select_hanging, has_image, is_selected, is_exclusive=True
    )


@define_command("next view", "&Next view", "V", has_image)
def activate_next_view(context: CommandContext) -> None:
    """Activate the next view in reading order."""
    context.viewer.activate_next_view()


def has_same_view_images(session: Session) -> bool:
    """Return whether the study has more than one image of the active view."""
    return bool(
        session.active_image and len(session.worklist.get_same_view_headers(session.active_image)) > 1
    )


@define_command("next image", "Next ima&ge of this view", "Z", has_same_view_images)
def open_next_image_of_view(context: CommandContext) -> None:
    """Replace the active image with the next image of the same view."""
    context.session.worklist.open_next_image_of_view()


@define_command("protocol", "Next step of the &screening protocol", "U", has_image)
def show_next_protocol_step(context: CommandContext) -> None:
    """Advance the hanging protocol by one step."""
    step_hanging_protocol(context.session.worklist, 1)


@define_command("protocol back", "Previous step of the protocol", "Shift+U", has_image)
def show_previous_protocol_step(context: CommandContext) -> None:
    """Move the hanging protocol back by one step."""
    step_hanging_protocol(context.session.worklist, -1)


def are_views_linked(context: CommandContext) -> bool:
    """Return whether zoom, pan and window apply to all visible views."""
    return context.viewer.options.link_views


@define_toggle("link", "&Link zoom, pan and window", "L", are_views_linked)
def toggle_view_linking(context: CommandContext, checked: bool) -> None:
    """Set whether zoom, pan and window apply to all visible views."""
    context.viewer.set_views_linked(checked)


@define_command("fit", "&Fit", "F", has_image)
def zoom_to_fit(context: CommandContext) -> None:
    """Fit the visible views to their panes."""
    context.viewer.zoom_to_fit()


@define_command("true size", "&True size", "T", has_image)
def zoom_to_true_size(context: CommandContext) -> None:
    """Display the active view at its physical size."""
    context.viewer.zoom_to_true_size()


@define_command("pixels", "&Actual pixels (1:1)", "A", has_image)
def zoom_to_actual_pixels(context: CommandContext) -> None:
    """Display one image pixel per device pixel."""
    context.viewer.zoom_to_actual_pixels()


@define_command("quadrant", "Next &quadrant at 1:1", "Q", has_image)
def show_next_quadrant(context: CommandContext) -> None:
    """Pan to the next quadrant at 1:1."""
    context.viewer.step_quadrant(1)


@define_command("quadrant back", "Previous quadrant", "Shift+Q", has_image)
def show_previous_quadrant(context: CommandContext) -> None:
    """Pan to the previous quadrant at 1:1."""
    context.viewer.step_quadrant(-1)


@define_command("zoom in", "Zoom &in", "+; =", has_image)
def zoom_in(context: CommandContext) -> None:
    """Zoom in by one step."""
    context.viewer.zoom_by(1.25)


@define_command("zoom out", "&Zoom out", "-", has_image)
def zoom_out(context: CommandContext) -> None:
    """Zoom out by one step."""
    context.viewer.zoom_by(0.8)


@define_command("next frame", "Next fra&me", ".", has_multiple_frames)
def show_next_frame(context: CommandContext) -> None:
    """Show the next frame of a multi-frame image."""
    context.viewer.step_frame(1)


@define_command("previous frame", "Previous frame", ",", has_multiple_frames)
def show_previous_frame(context: CommandContext) -> None:
    """Show the previous frame of a multi-frame image."""
    context.viewer.step_frame(-1)


MENU: tuple[MenuEntry, ...] = (
    create_hanging_command("one", "&One view", "Ctrl+1"),
    create_hanging_command("pair", "&Right and left", "Ctrl+2"),
    create_hanging_command("four", "Four &views", "Ctrl+3"),
    create_hanging_command("prior", "Current and &prior", "Ctrl+4"),
    show_next_protocol_step,
    show_previous_protocol_step,
    activate_next_view,
    open_next_image_of_view,
    toggle_view_linking,
    None,
    zoom_to_fit,
    zoom_to_true_size,
    zoom_to_actual_pixels,
    show_next_quadrant,
    show_previous_quadrant,
    zoom_in,
    zoom_out,
    None,
    show_next_frame,
    show_previous_frame,
)
