"""Decoding of a study's images. `images/view_selection.py` selects which of them are displayed."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from mammoview.errors import ImageError, MammoviewError
from mammoview.images.lesion_crops import to_lesion_crop
from mammoview.images.manual_orientation import apply_manual_orientation
from mammoview.images.orientation_inference import set_side_and_view
from mammoview.images.pixel_spacing import harmonize_spacing, set_manual_spacing
from mammoview.images.readers import read_header
from mammoview.images.stacks import read_study_image
from mammoview.images.studies import (
    Study,
    find_best_prior,
    find_contralateral_file,
    find_studies,
    get_primary_views,
    locate_file,
)
from mammoview.session.annotation_store.image_edits import Corrections, ImageEdits, LateralityAndView
from mammoview.session.annotation_store.storage import AnnotationStore, compute_image_key
from mammoview.values import ProgressCallback
from mammoview.values.image import ImageHeader, Mammogram


@dataclass(frozen=True, eq=False)
class LoadedImage:
    """A decoded image, its key in the annotation store, and the user's header corrections."""

    original: Mammogram
    """The image without corrections."""
    key: str
    mammogram: Mammogram
    """The image with the user's laterality, view, pixel spacing, orientation and extent."""
    header_corrections: Corrections = (None, None, None, False)
    annotation_paths: tuple[Path, ...] = ()
    """Presentation states and structured reports that were opened with it. Set only on the active image."""

    def apply_corrections(self, edits: ImageEdits) -> LoadedImage:
        """Return the image with the header corrections of `edits`, or `self` if they are unchanged."""
        if edits.header_corrections == self.header_corrections:
            return self
        mammogram = to_lesion_crop(self.original) if edits.is_crop else self.original
        if labels := edits.side_and_view:
            mammogram = set_side_and_view(mammogram, labels.side, labels.view)
        if edits.spacing_mm:
            mammogram = set_manual_spacing(mammogram, edits.spacing_mm)
        if edits.orientation:
            mammogram = apply_manual_orientation(mammogram, edits.orientation)
        return replace(self, mammogram=mammogram, header_corrections=edits.header_corrections)


@dataclass(frozen=True, eq=False)
class LoadedStudy:
    """The decoded images to display, with the updated study list and any non-fatal errors."""

    current_images: tuple[LoadedImage, ...]
    active_image: LoadedImage
    prior_images: tuple[LoadedImage, ...] = ()
    studies: tuple[Study, ...] = ()
    study_index: int | None = None
    """The index of the current study in `studies`, or None for images without a file."""
    errors: tuple[str, ...] = ()

    @property
    def images(self) -> tuple[LoadedImage, ...]:
        return self.current_images + self.prior_images


@dataclass(frozen=True)
class StudyLoader:
    """Decodes studies. It holds no session state, so it can run on a worker."""

    annotation_store: AnnotationStore
    include_prior: bool = False
    decoded_images: Mapping[Path | None, LoadedImage] = field(default_factory=dict)
    """Images by path that need not be decoded again."""

    def load_paths(
        self, paths: Sequence[Path], listed_studies: Sequence[Study], progress: ProgressCallback
    ) -> LoadedStudy:
        """Add the studies in `paths` to `listed_studies`, and load the first readable new study.

        `paths` may be files, directories or zip files. Raises `ImageError` if no study is readable, or if a
        single named file is not.
        """
        contralateral_paths = []
        if len(paths) == 1:
            with suppress(OSError):
                contralateral_paths = list(filter(None, [find_contralateral_file(paths[0])]))
        discovery = find_studies([*paths, *contralateral_paths], progress, known_studies=listed_studies)
        errors = [
            f"{path.name or path}: {cause}"
            for path, cause in discovery.errors
            if path not in contralateral_paths
        ]
        if paths[0] in dict(discovery.errors) and len(paths) == 1:
            raise ImageError("\n".join(errors))

        location = locate_file(discovery.studies, paths[0])
        first_index = location.study_index if location else None
        for index in sorted(discovery.opened_indices, key=lambda index: index != first_index):
            # With several files, the view selection decides the layout, and argument order does not.
            single_file = location if index == first_index and len(paths) == 1 else None
            requested_header, frame = (single_file.header, single_file.frame) if single_file else (None, 0)
            try:
                study = self.load_study(discovery.studies, index, progress, requested_header, frame=frame)
            except ImageError as error:
                errors.append(str(error))
                continue
            if requested_header and study.active_image.original.header.path != requested_header.path:
                raise ImageError(study.errors[0])
            active = replace(study.active_image, annotation_paths=discovery.annotation_files)
            current = tuple(
                active if image is study.active_image else image for image in study.current_images
            )
            return replace(
                study, current_images=current, active_image=active, errors=(*errors, *study.errors)
            )
        raise ImageError("\n".join(errors))

    def load_study(
        self,
        studies: tuple[Study, ...],
        study_index: int,
        progress: ProgressCallback,
        requested_header: ImageHeader | None = None,
        *,
        displayed_headers: Sequence[ImageHeader] = (),
        frame: int = 0,
    ) -> LoadedStudy:
        """Load `displayed_headers`, or by default the primary views, of `studies[study_index]`.

        `requested_header` and its contralateral view replace other images of their views. It becomes the
        active image, at frame index `frame`. Raises `ImageError` if no image is readable.
        """
        study = studies[study_index]
        headers = list(displayed_headers or get_primary_views(study))
        if requested_header and requested_header not in headers:
            for header in filter(
                None, (requested_header, study.hanging.find_contralateral(requested_header))
            ):
                if header not in headers:
                    headers = [
                        other_header
                        for other_header in headers
                        if not other_header.view or other_header.view_label != header.view_label
                    ] + [header]
        errors: list[str] = []

        def read_images(image_headers: Sequence[ImageHeader]) -> tuple[LoadedImage, ...]:
            images = []
            for read_count, header in enumerate(image_headers):
                progress("Opening", read_count, len(image_headers))
                try:
                    images.append(self._read_image(header, frame if header is requested_header else 0))
                except ImageError as error:
                    errors.append(f"{header.file_paths[0].name}: {error}")
            return self._apply_scale_and_corrections(images, errors)

        current_images = read_images(headers)
        if not current_images:
            raise ImageError("\n".join(errors))
        prior_images: tuple[LoadedImage, ...] = ()
        if prior := find_best_prior(study, studies) if self.include_prior else None:
            comparable_headers = dict.fromkeys(filter(None, map(prior.hanging.find_comparable, headers)))
            prior_images = read_images(list(comparable_headers) or get_primary_views(prior))
        path = requested_header.path if requested_header else None
        active = next(
            (image for image in current_images if image.original.header.path == path), current_images[0]
        )
        return LoadedStudy(current_images, active, prior_images, studies, study_index, tuple(errors))

    def load_images(self, mammograms: Sequence[Mammogram], studies: tuple[Study, ...]) -> LoadedStudy:
        """Return a study of images that have no file. The first is the active image."""
        errors: list[str] = []
        images = self._apply_scale_and_corrections(
            [LoadedImage(mammogram, compute_image_key(mammogram), mammogram) for mammogram in mammograms],
            errors,
        )
        return LoadedStudy(images, images[0], studies=studies, errors=tuple(errors))

    def _read_image(self, header: ImageHeader, frame: int) -> LoadedImage:
        if image := self.decoded_images.get(header.path):
            return image
        source = read_study_image(header, frame)
        key = compute_image_key(source)
        with suppress(MammoviewError, OSError):
            edits = self.annotation_store.load_edits(key)
            if edits and edits.side_and_view == LateralityAndView(header.side, header.view):
                # `header` has the user's labels, but undo must be able to restore the file's.
                file_header = read_header(header.file_paths[0])
                source = read_study_image(
                    replace(header, side=file_header.side, view=file_header.view), frame
                )
        return LoadedImage(source, key, source)

    def _apply_scale_and_corrections(
        self, images: Sequence[LoadedImage], errors: list[str]
    ) -> tuple[LoadedImage, ...]:
        """Harmonize pixel spacing and apply saved corrections, appending failures to `errors`."""
        corrected_images = []
        for image, source in zip(
            images, harmonize_spacing([image.original for image in images]), strict=True
        ):
            scaled = image if source is image.original else LoadedImage(source, image.key, source)
            try:
                scaled = scaled.apply_corrections(self.annotation_store.load_edits(image.key) or ImageEdits())
            except (MammoviewError, OSError) as error:
                errors.append(str(error))
            corrected_images.append(scaled)
        return tuple(corrected_images)
