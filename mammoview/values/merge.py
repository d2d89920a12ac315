"""Three-way merge of values that two windows or processes changed from a common base."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

from mammoview.errors import MammoviewError

Resolution = Literal["local", "remote"]
"""The side that wins a conflict: this window's value, or the value that another window has saved."""


class ConflictError(MammoviewError):
    """Both sides changed the same value in different ways."""


@dataclass
class ThreeWayMerge:
    """Merges values and collects the descriptions of those that conflict."""

    resolution: Resolution | None = None
    conflicts: list[str] = field(default_factory=list)

    def merge_value[Value](self, description: str, base: Value, local: Value, remote: Value) -> Value:
        """Return whichever of `local` and `remote` differs from `base`, and record a conflict if both do."""
        if local == base:
            return remote
        if remote in (base, local):
            return local
        self.conflicts.append(description)
        return remote if self.resolution == "remote" else local

    def merge_fields(self, description: str, base: Any, local: Any, remote: Any) -> Any:
        """Return the field-by-field merge of three instances of one dataclass."""
        merged = {
            name: self.merge_value(description, *(getattr(side, name) for side in (base, local, remote)))
            for name in (member.name for member in fields(local))
        }
        return replace(local, **merged)

    def raise_unresolved(self) -> None:
        """Raise `ConflictError` if there were conflicts and no `resolution`."""
        if self.conflicts and self.resolution is None:
            descriptions = ", ".join(dict.fromkeys(self.conflicts))
            raise ConflictError(f"Another window has also changed {descriptions}.")
