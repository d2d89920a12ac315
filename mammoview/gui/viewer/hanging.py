"""Hanging layout: select the visible views and compute their pane rectangles. Does not use Qt."""

import math
from collections.abc import Sequence

import numpy as np

from mammoview.gui.viewer.image_view import ImageView
from mammoview.images.view_selection import get_pairing_key, is_bilateral_pair
from mammoview.session.studies.worklist import HangingLayout

ViewGroup = list[ImageView]
"""A single view, or a right and left pair hung back to back."""
Rectangle = tuple[int, int, int, int]

GAP_PX = 4


def group_view_pairs(views: Sequence[ImageView]) -> list[ViewGroup]:
    """Group `views` into bilateral pairs in reading order, with each prior before its current view."""

    def get_sort_key(view: ImageView) -> tuple[object, ...]:
        return get_pairing_key(view.mammogram.header), view.role != "prior", view.mammogram.header.side != "R"

    groups: list[ViewGroup] = []
    for view in sorted(views, key=get_sort_key):
        unpaired_groups = (group for group in groups if len(group) == 1 and group[0].role == view.role)
        header = view.mammogram.header
        if group := next(
            (
                unpaired
                for unpaired in unpaired_groups
                if is_bilateral_pair(unpaired[0].mammogram.header, header)
            ),
            None,
        ):
            group.append(view)
        else:
            groups.append([view])
    return groups


def select_visible_groups(
    views: Sequence[ImageView], active: ImageView, hanging: HangingLayout
) -> list[ViewGroup]:
    """Return the groups on the page of `hanging` that contains the `active` view."""
    if hanging == "one":
        return [[active]]
    max_view_count = {"pair": 1, "four": 4, "prior": 8}[hanging]
    page: list[ViewGroup] = []
    for group in group_view_pairs([view for view in views if hanging == "prior" or view.role == active.role]):
        if page and sum(map(len, page)) + len(group) > max_view_count:
            if any(active in page_group for page_group in page):
                break
            page = []
        page.append(group)
    return page


def compute_pane_rectangles(groups: Sequence[ViewGroup], width: int, height: int) -> list[Rectangle]:
    """Return an (x, y, width, height) rectangle per view in an area of `width` by `height` pixels.

    Panes are of equal size, the row count maximizes the image scale, and a pair is never split across rows.
    """
    extent = np.max([np.ptp(view.content_box, axis=0) for group in groups for view in group], axis=0)

    def split_into_rows(groups_per_row: int) -> list[Sequence[ViewGroup]]:
        return [groups[start : start + groups_per_row] for start in range(0, len(groups), groups_per_row)]

    def compute_pane_size(groups_per_row: int) -> tuple[int, int]:
        rows = split_into_rows(groups_per_row)
        column_count = max(sum(map(len, row)) for row in rows)
        return (width - GAP_PX * (groups_per_row - 1)) // column_count, (
            height - GAP_PX * (len(rows) - 1)
        ) // len(rows)

    balanced_counts = [
        groups_per_row
        for groups_per_row in range(len(groups), 0, -1)
        if groups_per_row == math.ceil(len(groups) / len(split_into_rows(groups_per_row)))
    ]
    groups_per_row = max(
        balanced_counts, key=lambda groups_per_row: np.min(compute_pane_size(groups_per_row) / extent)
    )
    pane_width, pane_height = (max(1, side) for side in compute_pane_size(groups_per_row))
    rectangles = []
    for index, row in enumerate(split_into_rows(groups_per_row)):
        x = 0
        for group in row:
            for _ in group:
                rectangles.append((x, index * (pane_height + GAP_PX), pane_width, pane_height))
                x += pane_width
            x += GAP_PX
    return rectangles
