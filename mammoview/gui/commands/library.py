"""The Library menu."""

from functools import partial
from pathlib import Path

from mammoview.gui.commands import teaching
from mammoview.gui.commands.command import (
    CommandContext,
    MenuEntry,
    MenuItems,
    define_command,
    define_dynamic_menu,
)
from mammoview.gui.commands.predicates import (
    can_add_case,
    can_edit_case,
    can_write_library,
    has_library,
    lacks_weights,
)
from mammoview.gui.controllers import libraries
from mammoview.session.session import Session
from mammoview.values.cases import Case
from mammoview.values.presets import DEFAULT_PRESET


def can_build_library(session: Session) -> bool:
    """Return whether no library build is running."""
    return not session.library_manager.is_building


def can_browse_cases(session: Session) -> bool:
    """Return whether the case browser may open. In a blinded quiz it would reveal the diagnosis."""
    return has_library(session) and not session.worklist.is_blinded


def can_review_identifiers(session: Session) -> bool:
    """Return whether a library is open and no write to it is running."""
    return can_write_library(session) and has_library(session)


def has_corrected_case(session: Session) -> bool:
    """Return whether the active image is a library case with a manually corrected segmentation to save."""
    open_image = session.active_image
    if not (
        can_write_library(session) and open_image and open_image.working_image and open_image.is_up_to_date
    ):
        return False
    settings = open_image.user_settings
    corrections = settings.breast_threshold, settings.pectoral_threshold, settings.pectoral_edge
    is_corrected = settings.preset == DEFAULT_PRESET and any(
        correction is not None for correction in corrections
    )
    return is_corrected and session.library_manager.find_case(open_image.working_image.digest) is not None


def get_displayed_case(session: Session) -> Case | None:
    """Return the case of the open match, which may be another view of its study, or else the current case."""
    return (
        session.match_browser.current_match.case
        if session.match_browser.current_match
        else session.current_case
    )


@define_command("browse", "&Browse the cases…", "Ctrl+B", can_browse_cases)
def browse_cases(context: CommandContext) -> None:
    """Open the library's case browser."""
    context.case_controller.browse_cases()


@define_command("add case", "&Add the open exam…", "Ctrl+D", can_add_case)
def add_case(context: CommandContext) -> None:
    """Open the dialog that adds the open study to a library."""
    context.case_controller.add_exam()


@define_command("edit case", "&Edit this case…", "F2", can_edit_case)
def edit_case(context: CommandContext) -> None:
    """Open the editor for the displayed case."""
    context.case_controller.edit_case(get_displayed_case(context.session))


@define_command("remove case", "&Remove this case…", "Ctrl+Del", can_edit_case)
def remove_case(context: CommandContext) -> None:
    """Prompt to remove the displayed case from its library."""
    context.case_controller.remove_case(get_displayed_case(context.session))


@define_command("save outlines", "Save the outli&nes to this case…", "Ctrl+Shift+U", has_corrected_case)
def save_segmentation(context: CommandContext) -> None:
    """Save the corrected segmentation to the active image's library case."""
    context.case_controller.save_segmentation()


@define_command("review", "Re&view stored names and columns…", "Ctrl+Shift+V", can_review_identifiers)
def review_stored_identifiers(context: CommandContext) -> None:
    """Open the review of names and columns that may identify patients."""
    libraries.review_stored_identifiers(context.window, context.session)


@define_command("searched", "&Libraries to search…", "Ctrl+Shift+L")
def select_libraries(context: CommandContext) -> None:
    """Open the dialog that selects the libraries to search."""
    libraries.select_libraries(context.window, context.session)


@define_command("open library", "&Open a library…", "Ctrl+L")
def open_library(context: CommandContext) -> None:
    """Prompt for a library directory and open it."""
    context.file_controller.open_library()


@define_command("import pack", "Import a library pac&k…", "Ctrl+Alt+L")
def import_pack(context: CommandContext) -> None:
    """Prompt for a library pack and add its library to the search."""
    context.file_controller.import_pack()


@define_dynamic_menu("libraries", "&Switch to")
def list_recent_libraries(context: CommandContext) -> MenuItems:
    """Yield a menu item per recently opened library."""
    for path in map(Path, context.session.preferences.get_value("libraries", [])):
        yield f"{path.name}  ({path.parent})", partial(context.session.library_manager.open_library, path)


@define_command("demo", "Try the de&mo", "Ctrl+Shift+M")
def open_demo(context: CommandContext) -> None:
    """Open the demo library and its sample image."""
    context.session.open_demo()


@define_command("table", "Build from a &table of cases…", "Ctrl+T", can_build_library)
def build_from_table(context: CommandContext) -> None:
    """Prompt for a case table and build a library from it."""
    context.file_controller.build_from_table()


@define_command("download", "&Download mini-MIAS…", "Ctrl+Shift+D", can_build_library)
def download_mias(context: CommandContext) -> None:
    """Download mini-MIAS and build a library from it."""
    context.file_controller.download_mias()


@define_command("mias archive", "Use an ar&chive of mini-MIAS…", "Ctrl+Shift+C", can_build_library)
def build_from_mias(context: CommandContext) -> None:
    """Build a library from a local mini-MIAS archive file."""
    context.file_controller.build_from_mias()


@define_command("download cbis", "Do&wnload CBIS-DDSM…", "Ctrl+Shift+B", can_build_library)
def download_cbis(context: CommandContext) -> None:
    """Download CBIS-DDSM and build a library from it."""
    libraries.download_cbis(context.window, context.session)


@define_command("downloaded directory", "&Use a downloaded folder…", "Ctrl+Shift+J", can_build_library)
def build_from_directory(context: CommandContext) -> None:
    """Build a library from a directory that holds a downloaded collection."""
    libraries.build_from_directory(context.window, context.session)


@define_command("fetch weights", "Download the &image model", "Ctrl+Shift+G", lacks_weights)
def fetch_weights(context: CommandContext) -> None:
    """Download the model weights."""
    context.session.library_manager.fetch_weights()


@define_command("weights", "Take the image model from a &folder…", "Ctrl+Shift+F", lacks_weights)
def select_weights_directory(context: CommandContext) -> None:
    """Prompt for a directory and install the model weights from it."""
    context.file_controller.select_weights_directory()


MENU: tuple[MenuEntry, ...] = (
    browse_cases,
    add_case,
    edit_case,
    save_segmentation,
    remove_case,
    None,
    *teaching.ENTRIES,
    None,
    select_libraries,
    open_library,
    import_pack,
    list_recent_libraries,
    open_demo,
    None,
    build_from_table,
    download_mias,
    download_cbis,
    build_from_directory,
    build_from_mias,
    None,
    review_stored_identifiers,
    fetch_weights,
    select_weights_directory,
)
