"""Session predicates that enable commands in more than one menu."""

from collections.abc import Callable

from mammoview.session.session import Session

EnabledPredicate = Callable[[Session], bool]


def is_always_enabled(session: Session) -> bool:
    """Return True. This is the default predicate of a command."""
    return True


def has_image(session: Session) -> bool:
    """Return whether an image is open."""
    return session.active_image is not None


def has_segmentation(session: Session) -> bool:
    """Return whether the active image has been segmented."""
    return bool(session.active_image and session.active_image.segmentation)


def has_breast_segmentation(session: Session) -> bool:
    """Return whether the active image has been segmented and is not a crop."""
    return bool(
        session.active_image and session.active_image.segmentation and not session.active_image.is_crop
    )


def has_multiple_frames(session: Session) -> bool:
    """Return whether the active image is a multi-frame image."""
    return bool(session.active_image and session.active_image.mammogram.header.frame_count > 1)


def has_library(session: Session) -> bool:
    """Return whether a library is open."""
    return session.library is not None


def has_gallery(session: Session) -> bool:
    """Return whether there are search results."""
    return session.gallery is not None


def has_open_match(session: Session) -> bool:
    """Return whether a match is open in the viewer."""
    return session.match_browser.current_match is not None


def shows_diagnoses(session: Session) -> bool:
    """Return whether the diagnoses of matches are visible."""
    return not session.match_browser.options.hide_diagnoses


def can_undo(session: Session) -> bool:
    """Return whether the active image has an edit to undo."""
    return bool(session.active_image and session.active_image.history.can_undo)


def can_redo(session: Session) -> bool:
    """Return whether the active image has an edit to redo."""
    return bool(session.active_image and session.active_image.history.can_redo)


def has_effects(session: Session) -> bool:
    """Return whether the library evaluation has feature effects to plot."""
    return bool(session.library_evaluator.evaluation and session.library_evaluator.evaluation.effects)


def can_write_library(session: Session) -> bool:
    """Return whether no library write is running."""
    return not session.library_manager.is_writing


def can_add_case(session: Session) -> bool:
    """Return whether the active image may be added to a library.

    It must be segmented, and be neither a FOR PROCESSING image nor a quiz case.
    """
    is_for_processing = session.active_image and session.active_image.mammogram.header.is_for_processing
    is_practice_case = session.worklist.library_exam and session.worklist.library_exam.practice
    return (
        can_write_library(session)
        and has_segmentation(session)
        and not (is_for_processing or is_practice_case)
    )


def can_edit_case(session: Session) -> bool:
    """Return whether there is a current case and no library write is running."""
    return can_write_library(session) and session.current_case is not None


def lacks_weights(session: Session) -> bool:
    """Return whether the model weights are unavailable."""
    return bool(session.library_manager.weights_error)
