"""Small libraries with deterministic content."""

import subprocess
import sys
import weakref
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from mammoview.store import (
    CaseProvenance,
    CaseRecord,
    CaseSequence,
    LibrarySnapshot,
    LibraryWriter,
    pack_anatomy,
)
from mammoview.store.case_serialization import pack_case_line, unpack_summaries
from tests.store.generated_libraries import make_anatomy, make_case

ROI_TABLE = ("rois", "version 1")


def create_rows(number, offset=0):
    count = number % 4
    values = np.random.default_rng(number + offset).random((count, 300)).astype(np.float16)
    return {"values": values, "rank": np.arange(count)}


def create_record(number):
    return CaseRecord(make_case(number), pack_anatomy(make_anatomy(number)), {ROI_TABLE: create_rows(number)})


def add_cases(path, numbers, **options):
    with LibraryWriter.open(path, create=True, **options) as writer:
        writer.write_records([create_record(number) for number in numbers])


def write_case_records(path, numbers, **case_fields):
    """Add cases whose fields are overridden by `case_fields`."""
    with LibraryWriter.open(path, create=True) as writer:
        for record in map(create_record, numbers):
            writer.write_records([replace(record, case=replace(record.case, **case_fields))])


def compute_digest(number):
    return make_case(number).digest


def list_case_numbers(store):
    return [int(case.name.removeprefix("film-")) for case in store.cases]


def list_digests_with_table(store, table, feature_version):
    """Return the digests of the cases that have rows in `table`."""
    return {store.cases[case_index].digest for case_index in store.read_table(table, feature_version)[0]}


def list_intact_cases(path):
    """Return the case numbers in a library, after asserting that each case's data is complete."""
    store = LibrarySnapshot.open(path)
    assert store.verify_checksums() == ()
    row_case_indices, table = store.read_table(*ROI_TABLE)
    for case_index, number in enumerate(list_case_numbers(store)):
        assert store.cases[case_index] == make_case(number)
        assert np.array_equal(store.read_anatomy(compute_digest(number)).pixels, make_anatomy(number).pixels)
        assert np.array_equal(table["values"][row_case_indices == case_index], create_rows(number)["values"])
    return list_case_numbers(store)


def read_all_files(path):
    return {
        file.name: file.read_bytes() for file in path.rglob("*") if file.is_file() and file.suffix != ".lock"
    }


def find_file_containing(path, content):
    (file,) = (file for file in path.iterdir() if content in file.read_bytes() and file.stem != "catalogue")
    return file


def run_python(code, *arguments, **options):
    """Start `code` in a subprocess that has this module's names, and the first argument as `path`."""
    preamble = "import os, sys\nfrom tests.store.libraries import *\npath = Path(sys.argv[1])\n"
    command = [sys.executable, "-c", preamble + code, *map(str, arguments)]
    process = subprocess.Popen(
        command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True, **options
    )
    weakref.finalize(process, process.stdout.close)
    return process


def apply_labels(store, relabel):
    """Relabel the cases of an open snapshot in memory, leaving their rows unchanged."""
    store.cases = to_case_sequence(list(map(relabel, store.cases)))


def to_case_sequence(cases):
    summaries = unpack_summaries([pack_case_line(case, CaseProvenance()) for case in cases])
    shard = SimpleNamespace(cases=cases, get_case=cases.__getitem__, summaries=summaries)
    return CaseSequence([(shard, index) for index in range(len(cases))])
