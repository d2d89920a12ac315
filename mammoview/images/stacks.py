"""Read slice stacks, stored either as a multi-frame file or as one file per slice."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from mammoview.errors import ImageError
from mammoview.images.orientation_inference import set_side_and_view
from mammoview.images.pixel_spacing import set_manual_spacing
from mammoview.images.polarity import invert_polarity
from mammoview.images.readers import read_mammogram, read_uncorrected_mammogram
from mammoview.values.image import ImageHeader, ImageKind, ImageWarning, Mammogram

_STACK_KINDS = (ImageKind.TOMOSYNTHESIS, ImageKind.PROJECTION)
# A series without a stack kind is a stack if it has this many slice positions or instance numbers.
_MIN_SLICE_POSITIONS, _MIN_INSTANCE_NUMBERS = 3, 10


def merge_stack_headers(headers: Iterable[ImageHeader]) -> list[ImageHeader]:
    """Return one study's headers with the files of each stack merged into one header, ordered by position."""
    images: list[ImageHeader] = []
    series: dict[object, list[ImageHeader]] = defaultdict(list)
    for header in headers:
        if header.frame_count == 1 and (header.series_uid or header.kind in _STACK_KINDS):
            series[
                header.series_uid,
                header.view_label,
                header.view_modifiers,
                header.kind,
                header.is_for_processing,
                header.shape,
            ].append(header)
        else:
            images.append(header)
    for files in series.values():
        # Remove duplicates: the same slice may have been opened from two paths.
        slices = sorted(
            {(*_get_slice_sort_key(file), file.instance_uid or file.path): file for file in files}.values(),
            key=_get_slice_sort_key,
        )
        if _is_stack(slices):
            kind = slices[0].kind if slices[0].kind is not ImageKind.ACQUIRED else ImageKind.TOMOSYNTHESIS
            images.append(replace(slices[0], kind=kind, frame_count=len(slices), slice_headers=tuple(slices)))
        else:
            images += files
    return images


def read_study_image(header: ImageHeader, frame: int = 0) -> Mammogram:
    """Decode a frame of a study's image, with the side and view in `header` overriding the file's."""
    if header.path is None:
        raise ImageError("the image comes from no file")
    if not header.slice_headers:
        return set_side_and_view(read_mammogram(header.path, frame=frame), header.side, header.view)
    # The middle slice shows the most tissue, so it determines the polarity and orientation of the stack.
    middle = header.frame_count // 2
    mammogram = set_side_and_view(read_mammogram(header.file_paths[middle]), header.side, header.view)
    mammogram = _attach_to_stack(mammogram, header, middle)
    return mammogram if frame == middle else read_frame(mammogram, frame)


def read_frame(displayed: Mammogram, frame: int) -> Mammogram:
    """Decode another slice of the stack that `displayed` belongs to.

    The slice has its own spacing and windows, and inherits the inferred polarity and orientation and all
    manual corrections.
    """
    stack = displayed.header
    if stack.path is None or not 0 <= frame < stack.frame_count:
        raise ImageError(f"there is no frame {frame + 1}: the image has {stack.frame_count}")
    if stack.slice_headers:
        mammogram = _attach_to_stack(read_uncorrected_mammogram(stack.file_paths[frame], 0), stack, frame)
    else:
        mammogram = read_uncorrected_mammogram(stack.path, frame)
    if ImageWarning.NEGATIVE in stack.warnings:
        mammogram = invert_polarity(mammogram)
    header = replace(
        mammogram.header, side=stack.side, view=stack.view, assumed_spacing_mm=stack.assumed_spacing_mm
    )
    if not (stack.has_orientation and header.has_orientation):
        orientation_warnings = tuple(
            warning
            for warning in stack.warnings
            if warning in (ImageWarning.ORIENTATION_ASSUMED, ImageWarning.FLIPPED)
        )
        header = replace(
            header, has_orientation=stack.has_orientation, warnings=header.warnings + orientation_warnings
        )
        mammogram = replace(mammogram, orientation=displayed.orientation)
    mammogram = replace(mammogram, header=header)
    if stack.is_manually_calibrated and stack.spacing_mm:
        return set_manual_spacing(mammogram, stack.spacing_mm)
    return mammogram


def _attach_to_stack(mammogram: Mammogram, stack: ImageHeader, frame: int) -> Mammogram:
    header = replace(
        mammogram.header,
        name=stack.name,
        path=stack.path,
        kind=stack.kind,
        frame_count=stack.frame_count,
        slice_headers=stack.slice_headers,
    )
    return replace(mammogram, header=header, frame_index=frame)


def _get_slice_sort_key(header: ImageHeader) -> tuple[float, int, float]:
    return header.slice_position_mm or 0, header.instance_number, header.acquisition_time_s


def _is_stack(slices: list[ImageHeader]) -> bool:
    first_slice = slices[0]
    if first_slice.kind in _STACK_KINDS:
        return len(slices) > 1
    has_many_instances = len({header.instance_number for header in slices}) >= _MIN_INSTANCE_NUMBERS
    return len({header.slice_position_mm for header in slices}) >= _MIN_SLICE_POSITIONS or bool(
        has_many_instances and first_slice.side and first_slice.view
    )
