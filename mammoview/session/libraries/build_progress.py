"""The progress of a library build, and the policy for searching its partial results."""

from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic

MIN_REFRESH_IMAGE_COUNT = 4
MAX_REFRESH_INTERVAL_S = 120


@dataclass(eq=False)
class BuildProgress:
    """The state of a running build. The build's worker writes the first three fields."""

    path: Path | None = None
    """None until the source has been read."""
    total_count: int = 0
    completed_count: int = 0
    is_in_search: bool = False
    """Whether the library has been added to the search. The user may have removed it since."""
    _count_at_last_refresh: int = 0
    _last_refresh_time: float = field(default_factory=monotonic)

    def is_refresh_due(self, searchable_case_count: int) -> bool:
        """Return whether to reload the partial library, which redraws the gallery.

        A reload is due when the library has doubled, or has grown at all after `MAX_REFRESH_INTERVAL_S`.
        """
        added_count = self.completed_count - self._count_at_last_refresh
        has_interval_elapsed = monotonic() - self._last_refresh_time > MAX_REFRESH_INTERVAL_S
        return added_count >= (
            1 if has_interval_elapsed else max(MIN_REFRESH_IMAGE_COUNT, searchable_case_count)
        )

    def record_refresh(self) -> None:
        """Record that the search now includes all completed cases."""
        self._count_at_last_refresh, self._last_refresh_time = self.completed_count, monotonic()
