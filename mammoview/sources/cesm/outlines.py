"""Reading of CDD-CESM's outlines, a CSV export of the VGG Image Annotator."""

import csv
import json
import math
from collections import defaultdict
from pathlib import Path
from typing import Any

from mammoview.errors import SourceError
from mammoview.values.geometry import Circle


def read_outline_circles(path: Path) -> dict[str, list[Circle]]:
    """Return the circles of each image's outlines, in stored pixels, by image name.

    Raises SourceError for a malformed row.
    """
    circles = defaultdict(list)
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as stream:
        reader = csv.DictReader(stream)
        try:
            for row in reader:
                if circle := convert_shape_to_circle(json.loads(row["region_shape_attributes"])):
                    circles[Path(row["#filename"]).stem.strip()].append(circle)
        except (csv.Error, AttributeError, KeyError, TypeError, ValueError) as error:
            raise SourceError(f"{path.name}, line {reader.line_num}: not an outline ({error!r}).") from error
    return dict(circles)


def convert_shape_to_circle(shape: dict[str, Any]) -> Circle | None:
    """Return the circle across the bounding box of `shape`, or None for a point or an empty shape."""
    match shape.get("name"):
        case None | "point":
            return None
        case "polygon" | "polyline":
            xs, ys = shape["all_points_x"], shape["all_points_y"]
            x, y = (min(xs) + max(xs)) / 2, (min(ys) + max(ys)) / 2
            radius = max(max(xs) - x, max(ys) - y)
        case "circle":
            x, y, radius = shape["cx"], shape["cy"], shape["r"]
        case "ellipse":
            x, y, angle = shape["cx"], shape["cy"], shape.get("theta", 0)
            radius = max(
                math.hypot(shape["rx"] * math.cos(angle), shape["ry"] * math.sin(angle)),
                math.hypot(shape["rx"] * math.sin(angle), shape["ry"] * math.cos(angle)),
            )
        case name:
            raise ValueError(f"unknown shape {name}")
    if not all(map(math.isfinite, (x, y, radius))):
        raise ValueError(f"coordinates must be finite, got ({x}, {y}) and radius {radius}")
    return Circle(x, y, radius) if radius > 0 else None
