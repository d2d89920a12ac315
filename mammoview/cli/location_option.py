"""Parsing of the `--at` option."""

import argparse
import math


def parse_location(text: str) -> tuple[float, ...]:
    """Parse X,Y or X,Y,RADIUS in stored pixels.

    Values must be finite and non-negative, and RADIUS positive.
    """
    try:
        values = tuple(map(float, text.split(",")))
    except ValueError:
        values = ()
    if len(values) not in (2, 3) or not all(0 <= value < math.inf for value in values) or 0 in values[2:]:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not X,Y or X,Y,RADIUS in pixels, with a radius above 0"
        )
    return values
