"""The Lookup menu."""

from mammoview.gui.commands.command import (
    Command,
    CommandContext,
    FilterMenuPlaceholder,
    MenuEntry,
    define_command,
    define_toggle,
)
from mammoview.gui.commands.predicates import (
    has_effects,
    has_gallery,
    has_image,
    has_library,
    has_open_match,
    shows_diagnoses,
)
from mammoview.gui.dialogs.effect_graph import EffectGraphDialog
from mammoview.gui.time_slicing import load_pyqtgraph, run_in_time_slices
from mammoview.session.formatting import SELECTION_LABEL_TITLES
from mammoview.session.search import whole_image_download
from mammoview.session.session import Session


def create_extent_command(name: str, text: str, shortcuts: str, *, whole: bool) -> Command:
    """Return a radio command that selects whole-image search if `whole`, else ROI search."""

    def select_extent(context: CommandContext) -> None:
        context.session.search.set_search_extent(whole=whole)

    def is_selected(context: CommandContext) -> bool:
        request = context.session.library_evaluator.request
        is_whole = bool(request and request.options.whole) or context.session.search.is_whole_image_fallback
        return is_whole == whole

    return Command(name, text, shortcuts, select_extent, has_library, is_selected, is_exclusive=True)


def create_candidate_command(rank: int) -> Command:
    """Return a radio command that selects the candidate of 1-based `rank`."""

    def has_candidate(session: Session) -> bool:
        open_image = session.active_image
        return bool(
            open_image
            and session.search.preset.detects_candidates
            and len(open_image.candidates or ()) >= rank
        )

    def select_candidate(context: CommandContext) -> None:
        context.session.search.select_candidate(rank - 1)

    def is_selected(context: CommandContext) -> bool:
        open_image = context.session.active_image
        is_roi = bool(open_image and open_image.candidate_index == rank - 1)
        return is_roi and not context.session.search.is_whole_image_fallback

    text = f"Candidate &{rank}"
    return Command(
        f"candidate {rank}", text, str(rank), select_candidate, has_candidate, is_selected, is_exclusive=True
    )


def create_grouping_command(name: str, text: str, shortcuts: str, *, grouped: bool) -> Command:
    """Return a radio command that groups matches by diagnosis if `grouped`, else lists them by distance."""

    def select_grouping(context: CommandContext) -> None:
        context.session.match_browser.set_grouped_by_diagnosis(grouped)

    def is_selected(context: CommandContext) -> bool:
        return context.session.match_browser.options.is_grouped == grouped

    return Command(name, text, shortcuts, select_grouping, shows_diagnoses, is_selected, is_exclusive=True)


@define_command("next match", "&Next match", "N", has_gallery)
def open_next_match(context: CommandContext) -> None:
    """Open the next match in the viewer."""
    context.session.match_browser.step_match(1)


@define_command("previous match", "&Previous match", "B; Shift+N", has_gallery)
def open_previous_match(context: CommandContext) -> None:
    """Open the previous match in the viewer."""
    context.session.match_browser.step_match(-1)


@define_command("close match", "&Close the match", "X", has_open_match)
def close_match(context: CommandContext) -> None:
    """Close the open match."""
    context.session.match_browser.close_match()


def has_ipsilateral_view(session: Session) -> bool:
    """Return whether the open match has another view of the same breast."""
    return bool(session.match_browser.current_match and session.match_browser.current_match.ipsilateral_case)


def has_contralateral_view(session: Session) -> bool:
    """Return whether the open match has a view of the opposite breast."""
    return bool(
        session.match_browser.current_match and session.match_browser.current_match.contralateral_case
    )


@define_command("other view", "The match's other &view", "J", has_ipsilateral_view)
def show_ipsilateral_view(context: CommandContext) -> None:
    """Show the open match's other view of the same breast."""
    context.session.match_browser.show_ipsilateral_view()


@define_command("other breast", "The match's other &breast", "Shift+J", has_contralateral_view)
def show_contralateral_view(context: CommandContext) -> None:
    """Show the open match's opposite breast."""
    context.session.match_browser.show_contralateral_view()


def can_download_whole_image(session: Session) -> bool:
    """Return whether the open match is a crop whose whole image can be downloaded."""
    return whole_image_download.has_downloadable_image(session.match_browser)


@define_command(
    "download whole image", "Download the match'&s whole image", "Ctrl+J", can_download_whole_image
)
def download_whole_image(context: CommandContext) -> None:
    """Replace the open crop by its whole image."""
    session = context.session
    list_directory = session.preferences.data_directory / "downloads"
    whole_image_download.download_whole_image(
        session.jobs, session.library_manager, session.match_browser, list_directory
    )


def has_zoomable_thumbnails(session: Session) -> bool:
    """Return whether the gallery thumbnails are crops with a width in mm."""
    return bool(session.match_browser.thumbnails and session.match_browser.thumbnails.width_mm)


@define_command("closer crops", "Zoom the cards &in", "]", has_zoomable_thumbnails)
def zoom_thumbnails_in(context: CommandContext) -> None:
    """Narrow the field of view of the gallery thumbnails."""
    context.session.match_browser.zoom_thumbnails(1)


@define_command("wider crops", "Zoom the cards &out", "[", has_zoomable_thumbnails)
def zoom_thumbnails_out(context: CommandContext) -> None:
    """Widen the field of view of the gallery thumbnails."""
    context.session.match_browser.zoom_thumbnails(-1)


def are_diagnoses_hidden(context: CommandContext) -> bool:
    """Return whether the diagnoses of matches are hidden."""
    return context.session.match_browser.options.hide_diagnoses


@define_toggle("hide diagnoses", "&Hide diagnoses", "H", are_diagnoses_hidden)
def toggle_diagnoses(context: CommandContext, checked: bool) -> None:
    """Hide the diagnoses of matches if `checked`, else show them."""
    context.session.match_browser.set_diagnoses_hidden(checked)


def are_far_matches_visible(context: CommandContext) -> bool:
    """Return whether the gallery includes distant matches."""
    return context.session.match_browser.options.show_far_matches


@define_toggle("far", "Show far cases &too", "Shift+F", are_far_matches_visible, has_gallery)
def toggle_far_matches(context: CommandContext, checked: bool) -> None:
    """Set whether the gallery includes distant matches."""
    context.session.match_browser.set_far_matches_visible(checked)


@define_command("compare methods", "Compare selection &methods…", "Ctrl+K", has_library)
def compare_methods(context: CommandContext) -> None:
    """Open the comparison of feature selection methods once pyqtgraph has loaded."""

    def open_dialog(_: None) -> None:
        from mammoview.gui.dialogs.method_comparison import MethodComparisonDialog

        request = context.session.library_evaluator.request
        if request and not context.window.findChildren(MethodComparisonDialog):
            MethodComparisonDialog(context.window, request, context.session).open()

    run_in_time_slices(context.window, load_pyqtgraph(), open_dialog)


@define_command("effects", "&Graph of effects…", "Ctrl+G", has_effects)
def show_effect_graph(context: CommandContext) -> None:
    """Open the graph of direct and indirect feature effects."""
    if evaluation := context.session.library_evaluator.evaluation:
        EffectGraphDialog(
            context.window, evaluation.effects, SELECTION_LABEL_TITLES[evaluation.options.label]
        ).show()


@define_command("again", "Look up &again", "F5", has_image)
def restart_search(context: CommandContext) -> None:
    """Repeat the search for the active image."""
    context.session.search.restart_search()


@define_command("cancel", "Cance&l the work in progress", "Ctrl+.")
def cancel_job(context: CommandContext) -> None:
    """Abort the job in progress."""
    context.session.jobs.abort_job()


MENU: tuple[MenuEntry, ...] = (
    create_extent_command("region", "&Region", "G", whole=False),
    create_extent_command("whole", "&Whole image", "Shift+G", whole=True),
    None,
    create_candidate_command(1),
    create_candidate_command(2),
    create_candidate_command(3),
    None,
    open_next_match,
    open_previous_match,
    show_ipsilateral_view,
    show_contralateral_view,
    download_whole_image,
    close_match,
    None,
    zoom_thumbnails_in,
    zoom_thumbnails_out,
    create_grouping_command("by diagnosis", "Group by &diagnosis", "Y", grouped=True),
    create_grouping_command("nearest first", "On&e list, nearest first", "Shift+Y", grouped=False),
    FilterMenuPlaceholder(),
    toggle_diagnoses,
    toggle_far_matches,
    None,
    compare_methods,
    show_effect_graph,
    None,
    restart_search,
    cancel_job,
)
