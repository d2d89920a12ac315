"""The result of a library build, and its formatting for the user."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

_MAX_LISTED_NAMES = 5


@dataclass(frozen=True)
class BuildReport:
    """The outcome of a build. It contains source file names, so it may be displayed but not logged."""

    added: tuple[str, ...] = ()
    updated: tuple[str, ...] = ()
    """Images that were already in the library with different labels."""
    unchanged: tuple[str, ...] = ()
    failed: tuple[tuple[str, str], ...] = ()
    """(location, reason) pairs. The location is the row and path, where known."""
    notes: tuple[str, ...] = ()
    conflicts: tuple[tuple[str, str], ...] = ()
    """(location, description) of rows that contradict a manual edit. The edit was retained."""
    quality_warnings: tuple[tuple[str, str], ...] = ()
    """(location, quality warning) of images that were built but need review. An image may have several."""
    skipped: tuple[str, ...] = ()
    """Rows whose image or patient had been removed from the library."""
    replaced: tuple[tuple[str, str], ...] = ()
    """(location, case name) of rows that now name another image, and the case that lost their labels."""
    unlisted: tuple[str, ...] = ()
    """Names of other cases that the table no longer lists. They are unchanged."""

    @property
    def summary(self) -> str:
        other_outcomes = {"updated": self.updated, "already there": self.unchanged, "left out": self.failed}
        other_outcomes["skipped as removed"] = self.skipped
        counts = [f"{len(names)} {outcome}" for outcome, names in other_outcomes.items() if names]
        return ", ".join([f"{len(self.added)} image{'s' * (len(self.added) != 1)} added", *counts]) + "."

    @property
    def messages(self) -> tuple[str, ...]:
        """The messages to display with the summary. Images that share a warning are listed together."""
        names_by_warning = defaultdict(list)
        for name, warning in self.quality_warnings:
            names_by_warning[warning].append(name)
        skipped = (
            f"{row}: skipped, because this image or its patient was removed from the library. "
            "To bring it back, add the image itself and then build again."
            for row in self.skipped
        )
        replaced = (
            f"{row} has replaced the image of {name}, which no longer has that row's labels. "
            "Remove that case, or undo the change if the image was right."
            for row, name in self.replaced
        )
        unlisted = (
            "No longer in the table, but still in the library with their labels: "
            f"{_format_name_list(self.unlisted)}."
        )
        return (
            *self.notes,
            *replaced,
            *([unlisted] if self.unlisted else []),
            *skipped,
            *(f"{_format_name_list(names)}: {warning}" for warning, names in names_by_warning.items()),
            *(
                f"{name}: conflict with an edit, which was kept: {description}."
                for name, description in self.conflicts
            ),
            *(f"{name}: {reason}" for name, reason in self.failed),
        )


def _format_name_list(names: Sequence[str]) -> str:
    omitted_count = len(names) - _MAX_LISTED_NAMES
    return "; ".join(names[:_MAX_LISTED_NAMES]) + (f" and {omitted_count} more" if omitted_count > 0 else "")
