"""Select the image to display for each view of a study, by header attributes and never by file name."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count, product

from mammoview.values.image import ImageHeader, ImageKind

STANDARD_VIEWS = ("CC", "MLO")
_KIND_RANK = {kind: rank for rank, kind in enumerate(ImageKind)}
_STANDARD_2D_KINDS = (ImageKind.ACQUIRED, ImageKind.LOW_ENERGY, ImageKind.SYNTHETIC_2D)


@dataclass(frozen=True)
class ViewAssignment:
    """A study's images, divided into one primary image per view and the alternates."""

    primary: Mapping[str, ImageHeader]
    """By label, such as LMLO, in reading order. Images without a view are "L", "L 2", "image", "image 2"."""
    alternates: tuple[ImageHeader, ...]
    """All other images, in order of preference."""

    def get_same_view_images(self, header: ImageHeader) -> tuple[ImageHeader, ...]:
        """Return the images with the side and view of `header`: the primary one, then the alternates."""
        return tuple(
            candidate
            for candidate in (*self.primary.values(), *self.alternates)
            if candidate.view_label == header.view_label
        )

    def find_contralateral(self, header: ImageHeader) -> ImageHeader | None:
        """Return the preferred image that forms a bilateral pair with `header`, or None."""
        return next(
            (
                candidate
                for candidate in (*self.primary.values(), *self.alternates)
                if is_bilateral_pair(candidate, header)
            ),
            None,
        )

    def find_comparable(self, header: ImageHeader) -> ImageHeader | None:
        """Return the image with the same view as another study's `header`, preferably of the same kind."""
        same_view = self.get_same_view_images(header)
        return min(
            same_view,
            key=lambda candidate: get_pairing_key(candidate) != get_pairing_key(header),
            default=None,
        )


def assign_views(headers: Sequence[ImageHeader]) -> ViewAssignment:
    """Select the primary image for each view among the `headers` of one study."""
    ranked = sorted(headers, key=get_preference_key)
    by_view: dict[str, dict[str | None, list[ImageHeader]]] = defaultdict(lambda: defaultdict(list))
    primary_headers = []
    for header in ranked:
        if header.view:
            by_view[header.view][header.side].append(header)
        elif _get_quality_tier(header) == _get_quality_tier(ranked[0]):
            # An image without a view cannot be identified as a repeat of another.
            primary_headers.append(header)
    for sides in by_view.values():
        primary_headers += [*_select_best_pair(sides["R"], sides["L"]), *sides[None][:1]]
    panes: dict[str, ImageHeader] = {}
    for header in sorted(
        primary_headers, key=lambda candidate: (_get_view_sort_key(candidate), candidate.side != "R")
    ):
        label = header.view_label or "image"
        names = (f"{label} {number}" if number > 1 else label for number in count(1))
        panes[next(name for name in names if name not in panes)] = header
    primary_ids = set(map(id, primary_headers))
    return ViewAssignment(panes, tuple(header for header in ranked if id(header) not in primary_ids))


def get_pairing_key(header: ImageHeader) -> tuple[object, ...]:
    """Return a key that is equal for images that may hang back to back, and sorts in reading order."""
    # A secondary capture or lossy copy pairs like its original.
    kind = ImageKind.ACQUIRED if header.kind is ImageKind.CAPTURE else header.kind
    special_flags = header.is_for_processing, bool(header.view_modifiers), header.frame_count > 1
    return *special_flags, _get_view_sort_key(header), _KIND_RANK[kind], tuple(sorted(header.view_modifiers))


def get_reading_order_key(header: ImageHeader) -> tuple[object, ...]:
    """Return a sort key for reading order: by `get_pairing_key`, then right before left."""
    return *get_pairing_key(header), header.side != "R"


def is_bilateral_pair(first: ImageHeader, second: ImageHeader) -> bool:
    """Return whether two images of one study are the left and right of the same view and kind."""
    return {first.side, second.side} == {"L", "R"} and get_pairing_key(first) == get_pairing_key(second)


def get_preference_key(header: ImageHeader) -> tuple[object, ...]:
    """Return a sort key that puts the preferred image of a view first. A later exposure is preferred."""
    rows, columns = header.shape or (0, 0)
    copy_flags = header.is_lossy, header.is_secondary
    recency = -header.acquisition_time_s, -header.instance_number
    return (
        *_get_quality_tier(header),
        _KIND_RANK[header.kind],
        *copy_flags,
        -rows * columns,
        *recency,
        header.instance_uid or "",
    )


def _get_quality_tier(header: ImageHeader) -> tuple[bool, bool, int]:
    """Return a sort key: full view before modified, processed before raw, 2D before other kinds."""
    kind = header.kind
    if kind in _STANDARD_2D_KINDS:
        kind = ImageKind.TOMOSYNTHESIS if header.frame_count > 1 else ImageKind.ACQUIRED
    return bool(header.view_modifiers) or header.is_partial_view, header.is_for_processing, _KIND_RANK[kind]


def _select_best_pair(right: list[ImageHeader], left: list[ImageHeader]) -> list[ImageHeader]:
    """Return the best bilateral pair within each side's top quality tier, or else each side's best image.

    `right` and `left` must be in order of preference.
    """
    top_tiers = (
        [candidate for candidate in side if _get_quality_tier(candidate) == _get_quality_tier(side[0])]
        for side in (right, left)
    )
    return next(([*pair] for pair in product(*top_tiers) if is_bilateral_pair(*pair)), right[:1] + left[:1])


def _get_view_sort_key(header: ImageHeader) -> tuple[int, str]:
    view_rank = STANDARD_VIEWS.index(header.view) if header.view in STANDARD_VIEWS else len(STANDARD_VIEWS)
    return view_rank, header.view or ""
