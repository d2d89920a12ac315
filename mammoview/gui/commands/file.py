"""The File menu."""

from functools import partial
from pathlib import Path

from mammoview.gui.commands.command import (
    CommandContext,
    MenuEntry,
    MenuItems,
    define_command,
    define_dynamic_menu,
    define_toggle,
)
from mammoview.gui.commands.predicates import has_gallery, has_image, has_segmentation
from mammoview.session.pacs.retrieval import LAST_RETRIEVED_PREFERENCE
from mammoview.session.pacs.study_request import StudyRequest
from mammoview.session.session import Session


@define_command("open", "&Open…", "Ctrl+O")
def open_files(context: CommandContext) -> None:
    """Prompt for image files and open them."""
    context.file_controller.open_files()


@define_command("open directory", "Open a &folder…", "Ctrl+Shift+O")
def open_directory(context: CommandContext) -> None:
    """Prompt for a directory of studies and open it."""
    context.file_controller.open_directory()


@define_dynamic_menu("recent", "Open &recent")
def list_recent_files(context: CommandContext) -> MenuItems:
    """Yield a menu item per recent file. Paths are hidden while patient details are."""
    preferences, worklist = context.session.preferences, context.session.worklist
    recent_paths = preferences.get_value("recent", [])
    for ordinal, path in enumerate(recent_paths, 1):
        text = path if worklist.shows_patient_details else f"Recent file {ordinal}"
        yield text, partial(worklist.open_paths, [Path(path)])

    def clear_history() -> None:
        preferences.clear_recent_files()
        preferences.set_value(LAST_RETRIEVED_PREFERENCE, [])

    if recent_paths or has_last_study(context.session):
        yield "Clear this list", clear_history


def has_last_study(session: Session) -> bool:
    """Return whether the preferences record a last opened or retrieved study."""
    return bool(
        session.preferences.get_value("last study")
        or session.preferences.get_value(LAST_RETRIEVED_PREFERENCE)
    )


@define_command("last study", "Reopen the &last study", "Ctrl+Alt+O", has_last_study)
def reopen_last_study(context: CommandContext) -> None:
    """Reopen the last study from its files, or retrieve it again from the PACS."""
    if paths := context.session.worklist.last_study_paths:
        context.session.worklist.open_paths(paths)
    else:
        server, uid = context.session.preferences.get_value(LAST_RETRIEVED_PREFERENCE)
        context.file_controller.pacs_controller.retrieve_requested_study(StudyRequest(server, uid=uid))


@define_command("search pacs", "Search a P&ACS…", "Ctrl+F")
def search_pacs(context: CommandContext) -> None:
    """Show the PACS search form in the Studies panel."""
    context.docks.set_panel_visible("studies panel")
    context.file_controller.pacs_controller.show_search()


@define_command("servers", "PACS &servers…", "Ctrl+Alt+A")
def edit_servers(context: CommandContext) -> None:
    """Open the dialog that configures PACS servers."""
    context.file_controller.pacs_controller.edit_servers()


def has_dicom_study(session: Session) -> bool:
    """Return whether every current image has a source file and a Study Instance UID."""
    headers = [image.mammogram.header for image in session.worklist.current_images]
    return bool(headers) and all(header.path and header.study_uid for header in headers)


@define_command("send", "Sen&d results to the PACS…", "Ctrl+Alt+S", has_dicom_study)
def send_results(context: CommandContext) -> None:
    """Start sending the current study's results to a PACS."""
    context.file_controller.pacs_controller.send_results()


@define_command("copy view", "Cop&y the view", "Ctrl+C", has_image)
def copy_view(context: CommandContext) -> None:
    """Copy a snapshot of the viewer to the clipboard."""
    context.export_controller.copy_view(context.viewer)


@define_command("save view", "Save the vie&w as an image…", "Ctrl+Shift+S", has_image)
def save_view(context: CommandContext) -> None:
    """Save a snapshot of the viewer as an image file."""
    context.export_controller.save_view(context.viewer)


@define_toggle(
    "export annotations",
    "Include anno&tations in exported images",
    "Ctrl+Alt+C",
    lambda context: context.export_controller.include_annotations,
)
def toggle_exported_annotations(context: CommandContext, checked: bool) -> None:
    """Set whether viewer snapshots include annotations."""
    context.export_controller.include_annotations = checked


@define_command("header", "Show the &header…", "Ctrl+I", has_image)
def show_header(context: CommandContext) -> None:
    """Show the file header of the active image."""
    context.file_controller.show_header()


@define_command("close", "&Close the images", "Ctrl+W", has_image)
def close_images(context: CommandContext) -> None:
    """Close all open images."""
    context.session.worklist.close_images()


@define_command("next study", "&Next study", "PgDown", has_image)
def open_next_study(context: CommandContext) -> None:
    """Open the next study in the worklist."""
    context.session.worklist.step_study(1)


@define_command("previous study", "Pre&vious study", "PgUp", has_image)
def open_previous_study(context: CommandContext) -> None:
    """Open the previous study in the worklist."""
    context.session.worklist.step_study(-1)


@define_command("pdf", "Export the lookup as &PDF…", "Ctrl+P", has_gallery)
def export_pdf(context: CommandContext) -> None:
    """Export the search results as a PDF report."""
    context.export_controller.export_pdf(context.viewer)


@define_command("csv", "&Export the lookup as CSV…", "Ctrl+E", has_gallery)
def export_csv(context: CommandContext) -> None:
    """Export the search results as a CSV table."""
    context.export_controller.export_csv()


def is_exporting_patient_details(context: CommandContext) -> bool:
    """Return whether exports include patient details."""
    return context.export_controller.include_patient_details


@define_toggle(
    "export details", "&Include patient details in exports", "Ctrl+Shift+I", is_exporting_patient_details
)
def toggle_exported_patient_details(context: CommandContext, checked: bool) -> None:
    """Set whether exports include patient details."""
    context.export_controller.include_patient_details = checked


@define_command("masks", "Export the &masks…", "Ctrl+M", has_segmentation)
def export_masks(context: CommandContext) -> None:
    """Export the segmentation masks of the active image."""
    context.export_controller.export_masks()


@define_command("quit", "&Quit", "Ctrl+Q")
def quit_application(context: CommandContext) -> None:
    """Close the main window, which first checks for unsaved work."""
    context.window.close()


MENU: tuple[MenuEntry, ...] = (
    open_files,
    open_directory,
    list_recent_files,
    reopen_last_study,
    show_header,
    close_images,
    None,
    open_next_study,
    open_previous_study,
    None,
    search_pacs,
    send_results,
    edit_servers,
    None,
    copy_view,
    save_view,
    toggle_exported_annotations,
    export_pdf,
    export_csv,
    toggle_exported_patient_details,
    export_masks,
    None,
    quit_application,
)
