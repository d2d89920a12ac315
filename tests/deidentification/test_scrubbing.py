"""`TextScrubber` removes identifiers and preserves clinical text."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mammoview.deidentification.scrubbing import TextScrubber


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({}, "Compare US /MRI/ biopsy showed grade 3 IDC"),
        ({}, "ER+/PR+/HER2-; US/MRI/PET; CC /MLO/ spot; 3/4 views, L/R and/or ~2/3, pT1c /N0/ M0"),
        ({}, "A: benign. B:/ see above. Accession pending, born abroad"),
        ({"identifiers": ["120"]}, "120 mm, or 120mm, or 120 x 40, Ki-67 index 120, 0.120"),
        ({"identifiers": ["2019", "1200"]}, "Stable since 2019; 1200 px from the edge"),
        ({"identifiers": ["4", "B3", "T1"]}, "BI-RADS 4, B3 lesion, T1 N0"),
        ({"names": ["Small^May", "de Mass^Li"]}, "Small round mass, may be a cyst; de novo; LI 20%"),
        ({"names": ["Ann Lee"]}, "Annual check of the bleeding duct"),
        ({"birth_dates": ["1956-03-07"]}, "Biopsy on 7 March 2016; 1956 px; 3 x 7 x 56 mm"),
    ],
)
def test_preserves_clinical_text(arguments, text):
    assert TextScrubber(**arguments).scrub_text(text) == text


@pytest.mark.parametrize(
    ("arguments", "text", "expected"),
    [
        ({"identifiers": ["120"]}, "Patient 120 has 120 mm of DCIS", "Patient [removed] has 120 mm of DCIS"),
        ({"identifiers": ["4857773456"]}, "see 485 777 3456.", "see [removed]."),
        ({"identifiers": ["HX-0048213"]}, "as 48213 before", "as [removed] before"),
        ({}, "Acc No: A20-11873, MRN 445566; IDC", "Acc No: [removed], MRN [removed]; IDC"),
        ({}, "DOB 1/2/1950, IDC", "DOB [removed], IDC"),
        (
            {"names": ["Small^May"]},
            "Mrs Small (May Small): small mass",
            "Mrs [removed] ([removed]): small mass",
        ),
        ({"names": ["Müller"]}, "MUELLER and muller", "[removed] and [removed]"),
        ({"names": ["王小明"]}, "患者王小明的肿块", "患者[removed]的肿块"),
        ({}, r"See C:\My scans\Jane Smith\a b.dcm then US/MRI", "See [removed] then US/MRI"),
        ({}, "In /home/jane/scans the mass grew", "In [removed] the mass grew"),
        ({}, "Prior (old/SMITH_JANE.dcm) was normal", "Prior ([removed]) was normal"),
    ],
)
def test_removes_only_the_identifier(arguments, text, expected):
    assert TextScrubber(**arguments).scrub_text(text) == expected


@pytest.mark.parametrize(
    "spelling",
    [
        *("19560307", "07031956", "560307", "7.3.56", "03/07/1956", "1956-3-7", "07MAR1956", "7-Mar-56"),
        *("7th of March, 1956", "March 7th, 1956", "Mar. 7 '56", "7. März 1956", "7 de marzo de 1956"),
        *("7 III 1956", "1956年3月7日", "1956 Mar 07"),
    ],
)
def test_removes_birth_date_in_any_format(spelling):
    assert (
        TextScrubber(birth_dates=["1956-03-07"]).scrub_text(f"Aged 60 on {spelling}, IDC")
        == "Aged 60 on [removed], IDC"
    )
    assert TextScrubber(birth_dates=[spelling]).scrub_text("is 1956-03-07") == "is [removed]"


@pytest.mark.slow
@given(st.from_regex(r"[A-Z]{0,2}[-_ .(+]?[1-9][0-9]{4,8}", fullmatch=True), st.text(max_size=30))
def test_removes_id_for_any_patient_name(raw_id, name):
    assert (
        raw_id[-4:]
        not in TextScrubber([raw_id, name], [name], [name]).scrub_text(f"see {raw_id.lower()}. {name}")[:20]
    )
