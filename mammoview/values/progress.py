"""Combine the progress of subtasks into one monotonic progress value."""

from collections.abc import Collection, Iterator

from mammoview.values import ProgressCallback

FRACTIONAL_TOTAL = 1_000_000_000
"""A `total` that counts no items: only the fraction `done / total` is meaningful."""


def scale_progress(
    progress: ProgressCallback, start: float = 0, end: float = 1, *, task: str = ""
) -> ProgressCallback:
    """Return a callback that maps a subtask's progress to the fractions `start` to `end` of `progress`.

    The reported value never decreases. A non-empty `task` replaces the subtask's description.
    """
    max_fraction = 0.0

    def report_progress(subtask: str, done: int, total: int) -> None:
        nonlocal max_fraction
        max_fraction = max(max_fraction, done / total if total else 0)
        progress(
            task or subtask,
            round(FRACTIONAL_TOTAL * (start + (end - start) * max_fraction)),
            FRACTIONAL_TOTAL,
        )

    return report_progress


def iterate_with_progress[Item](
    task: str, items: Collection[Item], progress: ProgressCallback
) -> Iterator[tuple[Item, ProgressCallback]]:
    """Yield each item with a callback for its equal fraction of `progress`."""
    for index, item in enumerate(items):
        item_progress = scale_progress(progress, index / len(items), (index + 1) / len(items), task=task)
        item_progress(task, 0, 0)
        yield item, item_progress
    progress(task, FRACTIONAL_TOTAL, FRACTIONAL_TOTAL)
