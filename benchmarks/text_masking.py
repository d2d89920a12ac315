"""Measure text masking on real images: `python -m benchmarks.text_masking SOURCE [STEP [FIRST]]`.

SOURCE is anything that a library is built from. Every STEP-th image is taken without text, then with a line
of random font, size, intensity and angle at a random point of the breast.
"""

import sys
import time
from collections import defaultdict
from dataclasses import replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from mammoview.deidentification.pixels import Redaction
from mammoview.errors import NoBreastError
from mammoview.images.grayscale import apply_default_window
from mammoview.images.pixel_spacing import get_pixel_spacing
from mammoview.images.working_image import to_working_image
from mammoview.pipeline import segment_anatomy
from mammoview.sources import source_readers
from mammoview.values.image import GrayscaleTransform
from tests.deidentification.rendering import FONTS, burn_text, render_text

TEXTS = ("DOE^JANE 7734219", "Maria Kowalska", "ID 00482913", "MUELLER, ANNA", "Li Wei 1961-03-04", "SMITH")
HEIGHTS_MM, INTENSITIES, ANGLES = (1.5, 2, 3, 5, 8, 12), (255, 255, 0, 220), (0, 0, 90, 180, 270, 20)
MIN_VISIBLE_CONTRAST = 10


def measure_coverage(mammogram, grid, breast, generator):
    """Return a random line's parameters, and the fraction of its visible strokes that is masked."""
    text, font, height, intensity, angle = (
        generator.choice(values).item() for values in (TEXTS, FONTS, HEIGHTS_MM, INTENSITIES, ANGLES)
    )
    row, column = generator.choice(np.argwhere(breast))
    original = apply_default_window(mammogram)
    opacity = render_text(text, height / get_pixel_spacing(mammogram)[1], font, angle)
    pixels, strokes = burn_text(original, opacity, grid.point_to_stored((column, row)), intensity)
    image = to_working_image(replace(mammogram, pixels=pixels, grayscale=GrayscaleTransform()))
    visible = strokes & (cv2.absdiff(pixels, original) > MIN_VISIBLE_CONTRAST) & grid.mask_to_stored(breast)
    is_masked = image.grid.mask_to_stored(Redaction.from_working_image(image).text_mask)[visible]
    return (f"{height} mm", f"intensity {intensity}", f"angle {angle}", font), is_masked


def main(source, step=1, first=0):
    """Print false masks, CPU time and stroke coverage for every `step`-th image of `source`."""
    cv2.setNumThreads(1)
    generator, coverages, seconds, false_masks = np.random.default_rng(0), defaultdict(list), [], []
    calcification_count = 0
    for entry in islice(source_readers.read_source_entries(Path(source)), int(first), None, int(step)):
        mammogram = entry.read_image()
        image = to_working_image(mammogram)
        try:
            breast = segment_anatomy(image).breast
        except NoBreastError as error:
            print(f"{entry.name} is left out: {error}")
            continue
        start = time.process_time()
        text_mask = Redaction.from_working_image(image).text_mask
        seconds.append(time.process_time() - start)
        calcification_count += any("calc" in (lesion.finding or "") for lesion in entry.diagnosis.lesions)
        if (text_mask & breast).any():
            false_masks.append(entry.name)
        groups, is_masked = measure_coverage(mammogram, image.grid, breast, generator)
        for group in ("all", *groups) if is_masked.size else ():
            coverages[group].append(is_masked.mean())
    print(f"{len(seconds)} images, {calcification_count} with calcifications; false masks: {false_masks}")
    print(f"Processor time: median {np.median(seconds):.3f} s, mean {np.mean(seconds):.3f} s")
    for group, fractions in sorted(coverages.items()):
        complete_count = sum(fraction >= 0.99 for fraction in fractions)
        print(
            f"{group}: {np.mean(fractions):.3f} of strokes, {complete_count} of {len(fractions)} lines whole"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
