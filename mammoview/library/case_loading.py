"""Loading of a library case for viewing, with its stored outlines instead of a new segmentation."""

from dataclasses import dataclass, replace

from mammoview import pipeline
from mammoview.images.grayscale import apply_default_window
from mammoview.images.working_image import has_higher_resolution
from mammoview.segmentation.masks import apply_mask
from mammoview.segmentation.pectoral.control_points import mask_to_control_points
from mammoview.segmentation.smoothing import apply_adaptive_median_filter
from mammoview.store import LibrarySnapshot
from mammoview.store.case_images import CaseImage
from mammoview.values import Array
from mammoview.values.image import Mammogram, WorkingImage
from mammoview.values.segmentation import Anatomy, Segmentation


@dataclass(frozen=True, eq=False)
class LoadedCase:
    """A library case in the form that the viewer uses for an opened file."""

    mammogram: Mammogram
    working_image: WorkingImage
    """On the same grid as the case's lesion circles."""
    segmentation: Segmentation
    """Passed to `pipeline.segment_image` as `previous`, it preserves each outline until corrected."""


def load_case(store: LibrarySnapshot, digest: str) -> LoadedCase:
    """Read the image of the case `digest` at its highest stored resolution, with its stored outlines."""
    full_image = store.read_full_image(digest)
    high_resolution_pixels = render_high_resolution_pixels(full_image)
    anatomy = replace(store.read_anatomy(digest), high_resolution_pixels=high_resolution_pixels)
    image = WorkingImage(
        full_image.mammogram.header, anatomy.pixels, full_image.grid, digest, high_resolution_pixels
    )
    quality_warning = " ".join(store.get_provenance(digest).quality_warnings) or None
    return LoadedCase(
        full_image.mammogram,
        image,
        _apply_stored_outlines(pipeline.segment_image(image), anatomy, quality_warning),
    )


def render_high_resolution_pixels(full_image: CaseImage) -> Array | None:
    """Return a case's upright 8-bit pixels at its stored resolution, or None if that is not finer."""
    if not has_higher_resolution(full_image.grid):
        return None
    return full_image.grid.orientation.apply_to_array(apply_default_window(full_image.mammogram))


def _apply_stored_outlines(
    segmentation: Segmentation, anatomy: Anatomy, quality_warning: str | None
) -> Segmentation:
    """Return `segmentation` with the masks of `anatomy`. Its thresholds remain, as a basis for correction."""
    chest_wall = anatomy.chest_wall
    return replace(
        segmentation,
        breast=replace(
            segmentation.breast,
            mask=anatomy.breast,
            chest_wall=chest_wall,
            implant=anatomy.implant,
            doubt=quality_warning,
        ),
        pectoral=replace(
            segmentation.pectoral,
            mask=anatomy.pectoral,
            edge=mask_to_control_points(anatomy.pectoral, chest_wall),
            doubt=None,
        ),
        anatomy=anatomy,
        smoothed_pixels=apply_adaptive_median_filter(apply_mask(anatomy.pixels, anatomy.tissue)),
    )
