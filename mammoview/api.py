"""Public Python API for segmentation, feature extraction and similar-case search.

Points and circles are in pixels of the stored file. The `query` command is a thin wrapper around it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from mammoview import pipeline
from mammoview.descriptors.extractors import extract_query_features, get_extractor
from mammoview.errors import ImageError, MammoviewError
from mammoview.images.header_overrides import HeaderOverrides
from mammoview.images.pixel_spacing import set_manual_spacing
from mammoview.images.readers import read_mammogram
from mammoview.images.working_image import to_working_image
from mammoview.library.build_report import BuildReport
from mammoview.models.weights import download_weights
from mammoview.pipeline import PointOrCircle, build_settings
from mammoview.search.library import Library
from mammoview.session.studies.analysis import ImageAnalysis, SearchRequest
from mammoview.values import ProgressCallback, ignore_progress
from mammoview.values.cases import Pathology
from mammoview.values.geometry import Circle
from mammoview.values.image import Extent, Laterality, WorkingImage
from mammoview.values.presets import DEFAULT_PRESET, get_preset
from mammoview.values.search import Match, Options, SearchResult
from mammoview.values.segmentation import Segmentation

ImageInput = Path | str | WorkingImage

_DEFAULT_OPTIONS = Options()


@dataclass(frozen=True)
class Answer:
    """The result of `query`. Circles on the query image are in pixels of the stored file."""

    region: Circle | None
    """The ROI that was searched for, or None for a whole-image search."""
    suggestions: tuple[Circle, ...]
    """Candidate ROIs, best first. They are detected only when `at` is None."""
    matches: tuple[Match, ...]
    options: Options
    """The options that were used, with every default resolved."""
    notes: tuple[str, ...]
    by_diagnosis: Mapping[Pathology | None, tuple[Match, ...]]
    """The nearest cases of each pathology. The key None holds cases of unknown pathology."""
    doubts: tuple[str, ...]
    """Quality warnings about the image or its segmentation, which may affect the matches."""


def fetch_weights(*, progress: ProgressCallback = ignore_progress) -> None:
    """Download the model weights unless cached. Without them, the default `query` raises `WeightsError`."""
    download_weights(progress)


def build_library(
    source: Path | str, path: Path | str, *, progress: ProgressCallback = ignore_progress
) -> BuildReport:
    """Add the collection or case table at `source` to the library at `path`, creating it if needed."""
    from mammoview.library.build import build_from_entries
    from mammoview.sources import source_readers

    report = build_from_entries(
        path, source_readers.read_source_entries(Path(source), progress=progress), progress=progress
    )
    Library.open(path).prepare_default_index(progress=progress)
    return report


def open_film(
    image: ImageInput,
    *,
    extent: Extent = "image",
    spacing_mm: float | None = None,
    side: Laterality | None = None,
) -> WorkingImage:
    """Read an image and resample it to the working grid, for reuse across several calls.

    `extent`, `spacing_mm` and `side` override the file's header, like the columns of a point table. Raises
    `MammoviewError` if one is invalid, or is given with a `WorkingImage`.
    """
    if extent not in get_args(Extent):
        raise MammoviewError(f"extent must be 'image' or 'crop', got {extent!r}.")
    if side not in (None, *get_args(Laterality)):
        raise MammoviewError(f"side must be 'L', 'R' or None, got {side!r}.")
    if isinstance(image, WorkingImage):
        if (extent, spacing_mm, side) != ("image", None, None):
            raise MammoviewError("extent, spacing_mm and side require a path, but image is already open.")
        return image
    mammogram = HeaderOverrides(side=side, extent=extent).apply_to_mammogram(read_mammogram(Path(image)))
    return to_working_image(mammogram if spacing_mm is None else set_manual_spacing(mammogram, spacing_mm))


def segment(
    image: ImageInput, *, at: PointOrCircle | None = None, preset: str = DEFAULT_PRESET.name
) -> Segmentation:
    """Segment the breast, the pectoral muscle and the ROI at `at`.

    The masks are on the working grid. `open_film(image).grid.mask_to_stored` converts them to the stored
    grid.
    """
    working_image = open_film(image)
    return pipeline.segment_image(working_image, build_settings(working_image, at, get_preset(preset)))


def describe(
    image: ImageInput,
    *,
    features: str = "region",
    at: PointOrCircle | None = None,
    whole: bool = False,
    preset: str = DEFAULT_PRESET.name,
) -> dict[str, float]:
    """Return feature values by name, for the ROI at `at` or, with `whole`, for the whole breast.

    Raises `MammoviewError` if both `at` and `whole` are given, or `whole` for a crop.
    """
    _validate_query_extent(at, whole)
    image = open_film(image)
    if whole and image.header.extent == "crop":
        raise ImageError("it is a crop, which has no whole-image features")
    extractor = get_extractor(features)
    columns = extractor.get_columns(whole=whole)
    # The paper's preset has one descriptor per image: its grown region on the smoothed image.
    whole = whole or (get_preset(preset).region_represents_image and not extractor.model)
    values = extract_query_features(extractor, segment(image, at=at, preset=preset), whole=whole)
    return dict(zip(columns.names, values[columns.indices].tolist(), strict=True))


def query(
    library: Library | Sequence[Library],
    image: ImageInput,
    *,
    at: PointOrCircle | None = None,
    options: Options = _DEFAULT_OPTIONS,
    preset: str = DEFAULT_PRESET.name,
    progress: ProgressCallback = ignore_progress,
) -> Answer:
    """Return the cases most similar to the ROI at `at`, or to the first candidate if `at` is None.

    Several libraries are searched as one. Raises `MammoviewError` if both `at` and `options.whole` are given.
    """
    return run_query_with_details(library, image, at, options, preset, progress)[0]


def run_query_with_details(
    library: Library | Sequence[Library],
    image: ImageInput,
    at: PointOrCircle | None,
    options: Options,
    preset: str,
    progress: ProgressCallback,
) -> tuple[Answer, SearchRequest, SearchResult]:
    """Run `query`, and also return the request and result on the working grid, for rendering a gallery."""
    if not isinstance(library, Library):
        library = library[0].combine_with(library[1:])
    _validate_query_extent(at, options.whole)
    if at is not None:
        options = replace(options, whole=False)
    working_image = open_film(image)
    analysis = ImageAnalysis(working_image, build_settings(working_image, at, get_preset(preset)))
    request, result = analysis.run_remaining_stages(library, options, progress)
    segmentation = request.segmentation
    # The paper's whole-image search describes the single region that it grows.
    region = (
        segmentation.region.circle if segmentation.settings.preset.region_represents_image else result.region
    )
    answer = Answer(
        region and working_image.grid.circle_to_stored(region),
        tuple(
            working_image.grid.circle_to_stored(candidate.circle) for candidate in analysis.candidates or ()
        ),
        result.matches,
        result.options,
        result.notes,
        result.by_diagnosis,
        result.quality_warnings,
    )
    return answer, request, result


def _validate_query_extent(at: PointOrCircle | None, whole: bool | None) -> None:
    if at is not None and whole:
        raise MammoviewError(f"Ask for either a location ({at}) or the whole image, not both.")
