"""The Annotations menu."""

from mammoview.gui.commands.command import CommandContext, MenuEntry, define_command, define_toggle
from mammoview.gui.commands.image import create_tool_command
from mammoview.gui.commands.predicates import has_image, has_multiple_frames, has_segmentation
from mammoview.gui.dialogs.annotations import (
    CalibrationDialog,
    LateralityAndViewDialog,
    SavedAnnotationsDialog,
)
from mammoview.session.session import Session
from mammoview.values.annotations import AnnotationKind


def has_annotations(session: Session) -> bool:
    """Return whether the active image has annotations."""
    return bool(session.active_image and session.active_image.annotations)


def has_selection(session: Session) -> bool:
    """Return whether an annotation is selected."""
    return session.annotation_editor.selected_annotation is not None


def has_ruler_selected(session: Session) -> bool:
    """Return whether the selected annotation is a ruler."""
    return bool(
        session.annotation_editor.selected_annotation
        and session.annotation_editor.selected_annotation.kind is AnnotationKind.RULER
    )


def is_calibrated(session: Session) -> bool:
    """Return whether the pixel spacing of the active image was calibrated manually."""
    return bool(session.active_image and session.active_image.history.current.spacing_mm)


@define_command("save roi", "&Keep the region as a finding", "Shift+C", has_segmentation)
def save_roi_as_finding(context: CommandContext) -> None:
    """Save the current ROI as a finding annotation."""
    context.session.annotation_editor.save_roi_as_finding()


@define_command("next annotation", "Select the ne&xt annotation", "F3", has_annotations)
def select_next_annotation(context: CommandContext) -> None:
    """Select the next annotation of the active image."""
    context.session.annotation_editor.select_next_annotation()


@define_command("edit annotation", "&Edit its text…", "F4", has_selection)
def edit_annotation_text(context: CommandContext) -> None:
    """Open the text editor for the selected annotation."""
    context.viewer.edit_requested.emit()


@define_command("delete annotation", "&Delete it", "Del; Backspace", has_selection)
def delete_annotation(context: CommandContext) -> None:
    """Delete the selected annotation."""
    context.session.annotation_editor.delete_annotation()


@define_command("clear rulers", "Clear this image's r&ulers", "Shift+R", has_image)
def clear_rulers(context: CommandContext) -> None:
    """Delete all rulers of the active image."""
    context.session.annotation_editor.clear_rulers()


@define_command("calibrate", "&Calibrate by the selected ruler…", "Ctrl+R", has_ruler_selected)
def calibrate_spacing(context: CommandContext) -> None:
    """Prompt for the true length of the selected ruler and derive the pixel spacing from it."""
    open_image, editor = context.session.active_image, context.session.annotation_editor
    if open_image and editor.selected_annotation:
        length_mm = editor.selected_annotation.compute_length_mm(open_image.mammogram.header)
        CalibrationDialog(context.window, length_mm, editor.calibrate_spacing).open()


@define_command("uncalibrate", "Go back to the &file's scale", "Ctrl+Alt+R", is_calibrated)
def reset_calibration(context: CommandContext) -> None:
    """Discard the manual calibration and restore the file's pixel spacing."""
    context.session.annotation_editor.calibrate_spacing(None)


@define_command("side and view", "Set side and &view…", "Shift+V", has_image)
def set_laterality_and_view(context: CommandContext) -> None:
    """Prompt for the laterality and view position of the active image."""
    if open_image := context.session.active_image:
        LateralityAndViewDialog(
            context.window,
            open_image.mammogram.header,
            context.session.annotation_editor.set_laterality_and_view,
        ).open()


@define_command("flip", "F&lip left to right", "Shift+H", has_image)
def flip_image(context: CommandContext) -> None:
    """Flip the active image horizontally."""
    context.session.annotation_editor.flip_image()


def is_crop(context: CommandContext) -> bool:
    """Return whether the active image is analyzed as a lesion crop."""
    return bool(context.session.active_image and context.session.active_image.is_crop)


def can_change_extent(session: Session) -> bool:
    """Return whether the active image is a single frame whose extent no library determines."""
    return has_image(session) and not (has_multiple_frames(session) or session.worklist.library_exam)


@define_toggle("crop", "Treat as a lesion cro&p", "Ctrl+Shift+X", is_crop, can_change_extent)
def toggle_crop(context: CommandContext, checked: bool) -> None:
    """Analyze the active image as a lesion crop if `checked`, else as a whole image."""
    context.session.annotation_editor.set_crop(checked)


@define_command("saved annotations", "&Saved annotations…", "Ctrl+Alt+K")
def show_saved_annotations(context: CommandContext) -> None:
    """Open the dialog that lists and deletes saved annotations."""
    SavedAnnotationsDialog(context.window, context.session.worklist).open()


MENU: tuple[MenuEntry, ...] = (
    create_tool_command("ruler", "&Ruler", "R"),
    create_tool_command("arrow", "&Arrow", "Shift+A"),
    create_tool_command("text", "&Text", "Shift+T"),
    save_roi_as_finding,
    create_tool_command("nipple", "Move the &nipple", "Shift+M"),
    None,
    select_next_annotation,
    edit_annotation_text,
    delete_annotation,
    clear_rulers,
    None,
    calibrate_spacing,
    reset_calibration,
    set_laterality_and_view,
    flip_image,
    toggle_crop,
    None,
    show_saved_annotations,
)
