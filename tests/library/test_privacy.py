"""A library stores no patient identifiers."""

import datetime
from dataclasses import replace

import pytest

from mammoview.library import editing
from mammoview.library.build import build_from_entries
from mammoview.library.case_names import CaseNameIndex
from mammoview.sources import synthetic
from mammoview.store import LibrarySnapshot
from mammoview.values.cases import Diagnosis
from tests.library.generated_images import create_entry, generate_image
from tests.store.libraries import read_all_files

PATIENT = {
    "patient_id": "HX-0048213",
    "patient_name": "Müller^Ann",
    "birth_date": datetime.date(1956, 3, 7),
    "accession_number": "R7781203",
}


@pytest.mark.slow
def test_library_files_contain_no_patient_identifiers(tmp_path):
    details = {"birads": "4", "remark": "Mrs Okonkwo, HX-0048213, r7781203"}
    note = rf"Müller, 7 March 1956, table id T-99071. See C:\scans\private\a.dcm; also {tmp_path}/b.png"
    entry = create_entry(tmp_path, 1, "SMITH_JANE_MRN445566", **PATIENT)
    diagnosis = replace(generate_image(1).diagnosis, details=details, note=note)
    entry = replace(entry, diagnosis=diagnosis, patient_id="T-99071", patient_names=("Okonkwo",))
    library = tmp_path / "library"
    build_from_entries(library, [entry, synthetic.build_demo_entries()[1]])

    stored = b"".join(name.encode() + content for name, content in read_all_files(library).items()).lower()
    assert b'"birads":"4"' in stored
    secrets = [
        "okonkwo",
        "0048213",
        "t-99071",
        r"m\u00fcller",
        "müller",
        "march",
        "scans",
        "7781203",
        "smith",
    ]
    assert [secret for secret in (*secrets, tmp_path.name) if secret.encode() in stored] == []

    store = LibrarySnapshot.open(library)
    private, public = store.cases
    assert private.name == f"case-{private.digest[:8]}" and public.name.startswith("synthetic-")
    assert CaseNameIndex(store).find_cases("old/SMITH_JANE_MRN445566.png") == [private]

    typed = Diagnosis(note="R7781203 of hx-0048213 (07.03.56), seen 04.05.2021")
    edited = editing.update_labels(library, private.digest, typed, title="T-99071's cyst")
    assert edited.diagnosis.note == "[removed] of [removed] ([removed]), seen 04.05.2021"
    assert edited.caption == "[removed]'s cyst"
