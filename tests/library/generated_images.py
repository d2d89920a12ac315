"""Synthetic image files, and picklable source entries that read them."""

import os
from dataclasses import replace
from functools import cache, partial

from mammoview.images.png_writer import write_png
from mammoview.images.readers import read_mammogram
from mammoview.library.case_names import CaseNameIndex
from mammoview.sources import synthetic
from mammoview.store import LibrarySnapshot
from mammoview.values.cases import SourceEntry


@cache
def generate_image(seed):
    return synthetic.generate_image(seed, finding="circumscribed" if seed % 2 else "normal")


def save_image(directory, seed, name=None):
    path = directory / f"{name or f'image{seed}'}.png"
    write_png(path, generate_image(seed).mammogram.pixels)
    return path


def read_and_log(path, **header_fields):
    with (path.parent / "decoded.log").open("a") as log:
        print(path.stem, file=log)
    mammogram = read_mammogram(path)
    return replace(mammogram, header=replace(mammogram.header, **{"spacing_mm": 0.2} | header_fields))


def read_decode_log(directory):
    """Return and clear the names of the images that were decoded since the last call."""
    log = directory / "decoded.log"
    names = log.read_text().split() if log.exists() else []
    log.unlink(missing_ok=True)
    return names


def create_entry(directory, seed, name=None, *, diagnosis=None, **header_fields):
    path = save_image(directory, seed, name)
    reader = partial(read_and_log, path, **header_fields)
    diagnosis = diagnosis or generate_image(seed).diagnosis
    return SourceEntry(path.stem, reader, diagnosis, "clinic", change_token=f"{path} {seed}")


def list_case_names(path):
    """Return the source file stem of each case in the library, in case order."""
    store = LibrarySnapshot.open(path)
    name_index = CaseNameIndex(store)
    names_by_digest = {
        case.digest: f"image{seed}" for seed in range(9) for case in name_index.find_cases(f"image{seed}")
    }
    return [names_by_digest[case.digest] for case in store.cases]


def crash_process():
    os._exit(9)
