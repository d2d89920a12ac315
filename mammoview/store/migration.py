"""The migration of format 1 (release 0.1.0) to format 2. No other module parses format 1.

It runs in memory whenever a shard's case lines are read, so it also serves a read-only library. Its result
reaches the disk when the shard is next rewritten.
"""

import json

from mammoview.store import case_serialization
from mammoview.store.provenance import CaseProvenance

_SHARED_LABEL_COUNT = 13
"""Both formats start with the same labels, up to and including the diagnosis."""


def migrate_lines(lines: bytes, case_count: int) -> bytes:
    """Return the `case_count` newline-separated case lines of a shard in format 2.

    A format 1 line is a JSON list of labels, without tabs. A shard may hold lines of both formats.
    """
    if not lines or lines.count(b"\t") == (case_serialization.FIELD_COUNT - 1) * case_count:
        return lines
    return b"\n".join(line if b"\t" in line else _migrate_line(line) for line in lines.split(b"\n"))


def _migrate_line(line: bytes) -> bytes:
    values = json.loads(line)[:_SHARED_LABEL_COUNT]
    patient, is_synthetic = values[2], values[6]
    is_private = case_serialization.is_pseudonym(patient)
    # The public collections of 0.1.0, mini-MIAS and the demo, have one exam per patient and a known scale.
    exam, scale = ("", "unknown") if is_private else (patient, "stated")
    is_mirrored = not (is_private or is_synthetic)
    (case,) = case_serialization.unpack_cases([json.dumps([*values, exam, "", scale, is_mirrored]).encode()])
    # Format 1 has no fingerprint, identity or source labels, and stored private file names.
    return case_serialization.pack_case_line(case, CaseProvenance(needs_privacy_review=is_private))
