"""Display options shared by all panes. They never affect analysis."""

from dataclasses import dataclass, field
from typing import Literal

from mammoview.values.annotations import Annotation, AnnotationOrigin

ANNOTATION_TOOLS = ("ruler", "arrow", "text")
Tool = Literal["look", "pan", "circle", "ruler", "window", "pectoral", "arrow", "text", "nipple"]


@dataclass
class DisplayOptions:
    """The active tool and the user's display settings."""

    tool: Tool = "look"
    link_views: bool = True
    invert_grayscale: bool = False
    show_magnifier: bool = False
    show_outlines: bool = True
    fill_outlines: bool = False
    hidden_overlays: set[str] = field(default_factory=lambda: {"CAD"})
    show_corner_text: bool = True
    show_technique: bool = False
    """Whether the corner text includes birth date, institution and technique."""
    show_patient_details: bool = True

    def is_annotation_visible(self, annotation: Annotation) -> bool:
        """Return whether to paint `annotation`.

        The user's annotations always show under an annotation tool.
        """
        if annotation.origin is AnnotationOrigin.READER:
            return self.show_outlines or self.tool in ANNOTATION_TOOLS
        return self.is_overlay_visible("imported" if annotation.origin.is_visible_by_default else "CAD")

    def is_overlay_visible(self, overlay: str) -> bool:
        """Return whether to paint the overlay with the key `overlay`."""
        return self.show_outlines and overlay not in self.hidden_overlays
