"""The undo history of every image that has been displayed, saved on each change."""

from dataclasses import dataclass
from functools import partial

from mammoview.errors import MammoviewError
from mammoview.session.annotation_store.image_edits import ImageEdits, UndoHistory
from mammoview.session.annotation_store.storage import AnnotationStore
from mammoview.session.events import Event
from mammoview.session.pending_writes import PendingWrites
from mammoview.values.image import ImageHeader
from mammoview.values.merge import ConflictError, Resolution
from mammoview.values.segmentation import SegmentationSettings


@dataclass(eq=False)
class SaveState:
    """The saved and the latest state of one undo history."""

    key: str
    header: ImageHeader
    base: ImageEdits
    """The state that was loaded or last saved. A save applies the changes from it to `latest`."""
    latest: ImageEdits

    @property
    def has_unsaved_changes(self) -> bool:
        return _get_saved_form(self.latest) != _get_saved_form(self.base)


class HistoryRegistry:
    """Undo histories by image key. It holds no pixel data."""

    def __init__(self, store: AnnotationStore, writes: PendingWrites) -> None:
        self.store, self._writes = store, writes
        self.default_settings = SegmentationSettings()
        """The initial settings of an image without saved edits."""
        self.conflict_found: Event[SaveState, str] = Event()
        """Emitted with a message for the user, whose decision goes to `resolve_conflict`."""
        self._histories: dict[str, tuple[UndoHistory, SaveState]] = {}

    def get_history(self, image_key: str, header: ImageHeader) -> UndoHistory:
        """Return the image's history. It starts anew if another window has changed the saved state."""
        try:
            saved = self.store.load_edits(image_key)
        except MammoviewError, OSError:
            saved = None  # The loader has reported it.
        if image_key in self._histories:
            history, state = self._histories[image_key]
            is_current = saved == _get_saved_form(state.base)
            if state.has_unsaved_changes or (is_current and (history.can_undo or history.can_redo)):
                return history
        edits = saved or ImageEdits(self.default_settings)
        state = SaveState(image_key, header, edits, edits)
        history = UndoHistory(edits, partial(self._on_history_changed, state))
        self._histories[image_key] = history, state
        return history

    def delete_edits(self, image_key: str) -> None:
        """Delete an image's annotations and their undo history."""
        self.store.delete_edits(image_key)
        if entry := self._histories.pop(image_key, None):
            self._writes.discard(entry[1])

    def update_default_settings(self, settings: SegmentationSettings) -> None:
        """Copy the preset and region method of `settings` to `default_settings`."""
        self.default_settings = SegmentationSettings(
            preset=settings.preset, region_method=settings.region_method
        )

    def resolve_conflict(self, state: SaveState, resolution: Resolution) -> None:
        """Save the changes in `state`, with each conflicting value taken from the side `resolution`."""
        self._submit(state, resolution)

    def _on_history_changed(self, state: SaveState, edits: ImageEdits) -> None:
        state.latest = edits
        self._submit(state, None)

    def _submit(self, state: SaveState, resolution: Resolution | None) -> None:
        self._writes.submit(state, "The annotations", partial(self._save, state, resolution))

    def _save(self, state: SaveState, resolution: Resolution | None) -> None:
        if state.has_unsaved_changes:
            try:
                self.store.save_edits(state.key, state.base, state.latest, state.header, resolution)
            except ConflictError as error:
                self.conflict_found.emit(state, str(error))
                raise
        state.base = state.latest


def _get_saved_form(edits: ImageEdits) -> ImageEdits | None:
    return edits if edits.has_persistent_edits else None
