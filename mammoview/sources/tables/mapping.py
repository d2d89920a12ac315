"""User-supplied rules for reading a table with a nonstandard layout, without editing it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class TableMapping:
    """Overrides for parsing a table. Matching ignores case.

    A column is a key of `columns.CASE_COLUMNS`; a heading is the text in the table.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    """The heading of each column: {"side": "Seite"}."""
    values: Mapping[tuple[str, str], str] = field(default_factory=dict)
    """The meaning of a text, by column or heading: {("pathology", "1"): "malignant"}."""
    retained: tuple[str, ...] = ()
    """Headings to store with the cases, although they are not recognized as clinical."""
    ignored: tuple[str, ...] = ()
    """Headings to ignore, even if they are recognized."""
    file_pattern: str | None = None
    """A template for the image path: "images/{study_id}/{image_id}.dicom"."""
    xy: Literal["centre", "corner"] | None = None
    """Whether x and y are the lesion's center or the top left corner of its box."""
    issuer: str | None = None
    """The issuer of the patient ids. Equal ids are one patient only within an issuer."""


NO_MAPPING = TableMapping()
