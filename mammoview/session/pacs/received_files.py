"""Incremental reading and decoding of the files that a retrieval receives."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from queue import Empty, SimpleQueue

from mammoview.errors import ImageError
from mammoview.images.readers import read_header
from mammoview.images.studies import Study, group_studies
from mammoview.images.validation import AnnotationFileError, NotAnImageError
from mammoview.session.annotation_store.storage import AnnotationStore
from mammoview.session.studies.analysis import OpenImage
from mammoview.session.studies.loader import LoadedImage, StudyLoader
from mammoview.session.studies.worklist import PrepareDisplay
from mammoview.values import ProgressCallback
from mammoview.values.image import ImageHeader

ReceivedPathQueue = SimpleQueue[Path | None]
"""Paths from the network thread. None marks the end of the retrieval."""
_POLL_INTERVAL_S = 0.05


@dataclass(frozen=True, eq=False)
class ReceivedFiles:
    """An immutable snapshot of the files received so far."""

    headers: tuple[ImageHeader, ...] = ()
    studies: tuple[Study, ...] = ()
    display_images: tuple[LoadedImage, ...] = ()
    """The decoded primary views."""
    annotation_paths: tuple[Path, ...] = ()
    errors: tuple[str, ...] = ()
    is_complete: bool = False

    def read_next_batch(self, path_queue: ReceivedPathQueue, progress: ProgressCallback) -> ReceivedFiles:
        """Block until more files arrive, and return a snapshot that includes their headers.

        The first image forms a batch by itself, so that it is displayed without delay.
        """
        paths: list[Path | None] = []
        while not paths or (self.headers and not path_queue.empty()):
            progress("", 0, 0)
            with suppress(Empty):
                paths.append(path_queue.get(timeout=_POLL_INTERVAL_S))
        headers, annotation_paths, errors = list(self.headers), list(self.annotation_paths), list(self.errors)
        for path in filter(None, paths):
            try:
                headers.append(read_header(path))
            except AnnotationFileError:
                annotation_paths.append(path)
            except NotAnImageError:
                continue
            except ImageError as error:
                errors.append(f"an image cannot be read: {error}")
        studies = group_studies(headers)
        return ReceivedFiles(
            tuple(headers),
            studies,
            self.display_images,
            tuple(annotation_paths),
            tuple(errors),
            None in paths,
        )

    def decode_best_views(
        self, annotation_store: AnnotationStore, prepare_display: PrepareDisplay, progress: ProgressCallback
    ) -> ReceivedFiles:
        """Return a snapshot with the first study's primary views decoded, reusing unchanged images."""
        if not self.studies:
            return self
        # A stack with one file per slice grows, and must then be decoded again.
        listed_paths = {header.file_paths for header in self.studies[0].headers}
        cached_images = {
            image.original.header.path: image
            for image in self.display_images
            if image.original.header.file_paths in listed_paths
        }
        errors: tuple[str, ...]
        try:
            loaded_study = StudyLoader(annotation_store, decoded_images=cached_images).load_study(
                self.studies, 0, progress
            )
        except ImageError as error:
            images, errors = self.display_images, (str(error),)
        else:
            images, errors = loaded_study.current_images, loaded_study.errors
        for image in images:
            prepare_display(image.mammogram)
        return replace(self, display_images=images, errors=tuple(dict.fromkeys((*self.errors, *errors))))


def merge_displayed_images(
    displayed_images: Sequence[OpenImage],
    best_images: Sequence[LoadedImage],
    auto_selected_paths: set[Path | None],
) -> list[LoadedImage]:
    """Return the images to display after `best_images` of the same study have been received.

    A displayed image is replaced by a better one of its view only if it was selected automatically (its path
    is in `auto_selected_paths`) and the user has not edited it.
    """
    best_paths = {image.original.header.file_paths for image in best_images}
    retained_images = [
        open_image.loaded_image
        for open_image in displayed_images
        if open_image.loaded_image.original.header.file_paths in best_paths
        or open_image.mammogram.header.path not in auto_selected_paths
        or open_image.history.can_undo
    ]
    occupied_views = {
        image.original.header.view_label for image in retained_images if image.original.header.view
    }
    retained_paths = {image.original.header.path for image in retained_images}
    new_images = (image for image in best_images if image.original.header.path not in retained_paths)
    return [
        *retained_images,
        *(image for image in new_images if image.original.header.view_label not in occupied_views),
    ]
