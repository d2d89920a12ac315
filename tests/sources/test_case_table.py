import pickle
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mammoview.errors import ImageError, SourceError
from mammoview.images.readers import get_image_name
from mammoview.sources import source_readers
from mammoview.sources.tables import case_table, histology
from mammoview.sources.tables.cells import InvalidCellError
from mammoview.sources.tables.image_paths import ImagePath
from mammoview.sources.tables.mapping import TableMapping
from mammoview.sources.tables.point_table import QueryRow
from mammoview.values.cases import Diagnosis, Lesion
from mammoview.values.geometry import Circle
from tests.sources.archives import create_pgm


def test_reads_all_rows_of_real_table(data):
    entries = source_readers.read_source_entries(data / "cbis-masses" / "cases.csv")
    assert (len(entries), entries.notes) == (1173, ())
    terms = {"category": "5", "mass_shape": "architectural distortion"}
    assert entries.items[0].diagnosis.lesions == (
        Lesion(Circle(255, 305, 37), "spiculated", "malignant", **terms),
    )


def test_merges_rows_of_one_image_and_retains_clinical_columns(write_table):
    (entry,) = source_readers.read_source_entries(
        write_table(
            "File;Side;View;Spacing (mm);Finding;Pathology;X;Y;Radius;Subtlety;Age;Notes",
            "a.pgm;left;mlo;0,1;Calcifications;Benign;10;20,5;5;2;61;stable",
            "A.PGM;;;;SPIC;M;30;40;6;5;61;",
            "a.pgm;;;;SPIC;M;30;40;6;5;61;",
        )
    )
    lesions = (
        Lesion(Circle(10, 20.5, 5), "calcification", "benign", {"Subtlety": "2"}),
        Lesion(Circle(30, 40, 6), "spiculated", "malignant", {"Subtlety": "5"}),
    )
    assert entry.diagnosis == Diagnosis(lesions, note="stable", details={"Age": "61"})
    header = pickle.loads(pickle.dumps(entry.read_image))().header
    assert (header.side, header.view, header.spacing_mm) == ("L", "MLO", 0.1)


def test_table_overrides_header_and_preserves_both_patient_ids(write_table):
    (entry,) = source_readers.read_source_entries(write_table("file,patient,side", "mdb001.pgm,007,R"))
    header = entry.read_image().header
    assert (entry.patient_id, header.patient_id) == ("007", "mias-001")
    assert (header.side, header.view) == ("R", "MLO")


@pytest.mark.parametrize("cells", [",", "normal,", ",n/a", "none,?"])
def test_missing_pathology_is_unknown(write_table, cells):
    entries = source_readers.read_source_entries(write_table("file,finding,pathology", f"a.pgm,{cells}"))
    assert entries.items[0].diagnosis == Diagnosis()
    assert "not taken for normal: row 2" in entries.notes[0]


@given(st.text("normal?N -!ab", max_size=4), st.integers(0, 6), st.integers(0, 2))
def test_only_exact_word_normal_parses_as_normal(typo, start, dropped):
    text = "normal"[:start] + typo + "normal"[start + dropped :]
    try:
        pathology = histology.parse_pathology(text).pathology
    except InvalidCellError:
        pathology = None
    assert (pathology == "normal") == (re.sub("[ -]", "", text).lower() == "normal")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["file,pathology", "a.pgm,malignent"], "Row 2, column pathology.*Did you mean malignant"),
        (["file,pathology", "a.pgm,normal", "a.pgm,benign"], "Row 2, column pathology.*row 3"),
        (["file,side", "a.pgm,L", "", "a.pgm,R"], "Row 4, column side: row 2"),
        (["file,patient", "a.pgm,1", "a.pgm,2"], "Row 3, column patient"),
        (["file,patient", "a.pgm,1.23457E+11"], "Row 2, column patient.*rounded"),
        (["file,finding,pathology", "a.pgm,mass,normal"], "Row 2, column pathology"),
        (["file,finding,pathology", "a.pgm,normal,benign"], "Row 2, column finding"),
        (["file,x,y,radius,pathology", "a.pgm,1,2,3,B", "a.pgm,1,2,3,M"], "Row 3, column pathology"),
        (["file,x,y", "a.pgm,5,"], "Row 2, column y"),
        (["file,spacing_mm", "a.pgm,70"], "Row 2, column spacing_mm"),
        (["file,finding,pathology", "a.pgm,No finding,ADH"], "Row 2, column finding"),
        (["file,pathology,histology", "a.pgm,benign,DCIS"], "Row 2, column histology: it is malignant"),
        (["file,pathology,histology", "a.pgm,M,cyst"], "Row 2, column histology: it is benign"),
        (["file,Histology", "a.pgm,no DCIS"], "Row 2, column histology: 'no DCIS'"),
        (["file,Diagnosis", "a.pgm,negative"], "Row 2, column Diagnosis"),
        (["file,xmin,ymin,xmax,ymax", "a.pgm,50,10,40,20"], "Row 2, column xmax: the box ends"),
        (["file,xmin,ymin,xmax,ymax", "a.pgm,50,10,,"], "Row 2, column xmin: a box needs"),
        (["file,xmin,ymin,width_mm,height_mm", "a.pgm,50,10,4,4"], "needs the pixel spacing"),
        (["file,x,y,width,height", "a.pgm,50,10,40,20"], "centre or its box's top left corner"),
        (["file,x,y,size_mm,spacing", "a.pgm,50,10,large,0.1"], "Row 2, column size_mm"),
        (["file,x,X", "a.pgm,1,2"], "two columns"),
        (["file name,path", "a.pgm,images"], "two columns"),
        (["file,pathlogy", "a.pgm,benign"], "if this means 'pathology'"),
        (["a.pgm,benign", "b.pgm,benign"], "No column is headed 'file'"),
        (["file,side", ",L"], "Row 2, column file"),
        (["file", r"C:\p1\a.pgm", r"C:\p2\a.pgm"], "Row 3, column file.*different images"),
    ],
)
def test_rejects_invalid_table_with_row_and_column(write_table, lines, message):
    with pytest.raises(SourceError, match=message):
        source_readers.read_source_entries(write_table(*lines))


@pytest.mark.parametrize("raw_path", [r"images\übel.PGM", r".\Images\Übel.pgm", r"D:\Old\IMAGES\Übel.pgm"])
def test_resolves_windows_paths(write_table, tmp_path, raw_path):
    (query,) = case_table.read_point_table(write_table("file", raw_path))
    assert query.path.samefile(tmp_path / "Images" / "Übel.pgm")


def test_invalid_images_fail_individually_when_read(write_table):
    entries = source_readers.read_source_entries(
        write_table("file,x,y,radius", "gone.pgm,,,", "a.pgm,5,200,5", "b.pgm,5,199,5")
    )
    missing, outside, valid = entries
    assert entries.notes[0] == "No such file: row 2."
    assert missing.location == "row 2, gone.pgm"
    with pytest.raises(ImageError):
        missing.read_image()
    with pytest.raises(ImageError, match="row 3 gives"):
        outside.read_image()
    assert valid.read_image().pixels.shape == (200, 200)


def test_missing_radius_is_assumed_with_note(write_table):
    entries = source_readers.read_source_entries(write_table("file,x,y,spacing_mm", "a.pgm,5,6,0.1"))
    assert entries.items[0].diagnosis.lesions[0].circle == Circle(5, 6, 80)
    assert any("8 mm is assumed" in note for note in entries.notes)


def test_change_token_tracks_file_and_image_level_columns(write_table, tmp_path):
    def read_change_token(side):
        return (
            source_readers.read_source_entries(write_table("file,side", f"a.pgm,{side}"))
            .items[0]
            .change_token
        )

    original_token = read_change_token("L")
    assert original_token == read_change_token("left") != read_change_token("R")
    (tmp_path / "a.pgm").write_bytes(create_pgm(90, 300))
    assert read_change_token("L") != original_token


def test_preview_lists_all_rows_and_errors(write_table):
    preview = case_table.preview_table(
        write_table("Cases", "File;Pathology", "a.pgm;M", "b.pgm;nromal", "c.pgm;bening")
    )
    assert preview.header == ("row", "file", "pathology")
    assert preview.rows[:2] == (("3", "a.pgm", "malignant"), ("4", "b.pgm", "nromal"))
    assert [error[:5] for error in preview.errors] == ["Row 4", "Row 5"]


def test_preview_lists_ignored_columns(write_table):
    preview = case_table.preview_table(
        write_table("file,patient,Patient Name,Date of birth,birads", "a.pgm,1,A,1950,3")
    )
    assert preview.notes[-1].endswith(": Patient Name, Date of birth.")


def test_point_table_preserves_order_and_duplicates(write_table, tmp_path):
    a, b = (tmp_path.resolve() / name for name in ("a.pgm", "b.pgm"))
    assert case_table.read_point_table(
        write_table("file,x,y,radius,view", "b.pgm,1,2,3,?!", f"{a},,,,", "b.pgm,4,5,,")
    ) == [
        QueryRow(b, (1, 2), 3, row_number=2),
        QueryRow(a, row_number=3),
        QueryRow(b, (4, 5), row_number=4),
    ]


@given(st.text("ab1.", min_size=1, max_size=8).filter(lambda name: name.strip(".") == name))
def test_image_path_name_matches_reader(name):
    path = Path("a.b", name)
    assert ImagePath(str(path), name).name == get_image_name(path)


def test_normalizes_full_width_characters_and_skips_totals_row(write_table):
    full_width_row = "a.pgm,MLO,IDC,12.5,7".translate(
        {code: code + 0xFEE0 for code in b"MLOIDC125.7"}
    ).replace("\uff0epgm", ".pgm")
    (entry,) = source_readers.read_source_entries(
        write_table("file,view,pathology,x,y", full_width_row, "Total,,,12.5,7")
    )
    assert (entry.read_image().header.view, entry.diagnosis.pathology) == ("MLO", "malignant")
    assert entry.diagnosis.lesions[0].circle == Circle(12.5, 7, 40)


def test_point_table_reads_patient_and_box(write_table):
    (query,) = case_table.read_point_table(write_table("file,MRN,x1,y1,x2,y2", "a.pgm,007,10,20,30,60"))
    assert (query.seed, query.radius, query.patient) == ((20, 40), 20, "007")


@pytest.mark.parametrize(
    ("headings", "cells", "xy"),
    [
        ("xmin,ymin,xmax,ymax", "30,50,70,70", None),
        ("X1,Y1,X2,Y2,width,height", "30,50,70,70,2800,3518", None),
        ("x,y,xmax,ymax", "30,50,70,70", None),
        ("x_min,y_min,w,h", "30,50,40,20", None),
        ("center_x,center_y,width,height", "50,60,40,20", None),
        ("x,y,width,height", "30,50,40,20", "corner"),
        ("x,y,width,height", "50,60,40,20", "centre"),
        ("x,y,width (mm),height (mm)", "30,50,4,2", "corner"),
        ("x,y,radius,width,height", "50,60,20,200,200", None),
        ("x,y,Radius (mm)", "50,60,2", None),
        ("x,y,Size (mm)", "50,60,3 x 4 mm", None),
        ("x,y,Tumour size in cm", "50,60,0.4", None),
        ("x,y,diameter px", "50,60,40", None),
        ("x,y,radius,size mm", "50,60,20,about 9", None),
    ],
)
def test_boxes_and_sizes_give_the_same_circle(write_table, headings, cells, xy):
    path = write_table(f"file,spacing_mm,{headings}", f"a.pgm,0.1,{cells}")
    (entry,) = source_readers.read_source_entries(path, mapping=TableMapping(xy=xy))
    assert entry.diagnosis.lesions[0].circle == Circle(50, 60, 20)


@pytest.mark.parametrize(
    "text",
    ["abnormal", "anormal", "non-malignant", "nonmal", "not benign", "pending", "premalignant", "normal?"],
)
def test_spelling_hint_never_suggests_different_diagnosis(write_table, text):
    (error,) = case_table.preview_table(write_table("file,pathology", f"a.pgm,{text}")).errors
    assert "Did you mean" not in error


@pytest.mark.parametrize("text", ["No finding", "negative", "['No Finding']", "NAD", "no abnormality seen"])
def test_negative_finding_creates_no_lesion(write_table, text):
    unproven, normal = source_readers.read_source_entries(
        write_table("file;finding;pathology", f"a.pgm;{text};", f"b.pgm;{text};normal")
    )
    assert (unproven.diagnosis, normal.diagnosis) == (Diagnosis(), Diagnosis(normal=True))


@pytest.mark.parametrize("heading", ["Diagnosis", "histology", "pathology"])
@pytest.mark.parametrize(
    ("text", "pathology"),
    [
        ("IDC", "malignant"),
        ("Invasive lobular carcinoma, grade 2", "malignant"),
        ("IDC + high-grade DCIS", "malignant"),
        ("Fibroadenoma", "benign"),
        ("Benign - cysts", "benign"),
        ("LCIS", None),
        ("Papilloma with atypia", None),
    ],
)
def test_histology_determines_pathology_and_is_stored(write_table, heading, text, pathology):
    (entry,) = source_readers.read_source_entries(write_table(f"file;{heading}", f"a.pgm;{text}"))
    assert entry.diagnosis.lesions == (
        Lesion(None, None, pathology, histology=text, high_risk=not pathology),
    )


def test_high_risk_histology_overrides_benign_with_note(write_table):
    entries = source_readers.read_source_entries(
        write_table("file,pathology,histology", "a.pgm,benign,radial scar", "b.pgm,benign,rare")
    )
    assert [(entry.diagnosis.pathology, entry.diagnosis.index_lesion.high_risk) for entry in entries] == [
        (None, True),
        ("benign", False),
    ]
    assert "neither benign nor malignant: row 2." in entries.notes[0]


def test_reads_birads_terms_exams_and_finding_ids(write_table):
    cc, mlo, other = source_readers.read_source_entries(
        write_table(
            "file;patient;Acc No;side;Lesion no;BI-RADS;density;shape;margins;distribution",
            "a.pgm;7;A123456;Lt;H24-1;BI-RADS 4A;ACR c;Oval;Ill-defined, spiculated;",
            "b.pgm;7;A123456;left;H24-1;IVb;heterogeneously dense;;non-circumscribed;",
            "mdb001.pgm;7;A123456;Rt;H24-1;4/5;;;;Clustered",
        )
    )
    cc_lesion, mlo_lesion, other_lesion = (entry.diagnosis.lesions[0] for entry in (cc, mlo, other))
    assert cc_lesion.terms == {
        "category": "4a",
        "mass_shape": "oval",
        "mass_margin": "indistinct, spiculated",
    }
    assert mlo_lesion.terms == {"category": "4b", "mass_margin": "non-circumscribed"}
    assert other_lesion.terms == {"category": "4/5", "calcification_distribution": "grouped"}
    assert (cc_lesion.finding_id, mlo_lesion.finding_id, other_lesion.finding_id) == ("L1", "L1", "R1")
    assert cc.diagnosis.density == mlo.diagnosis.density == "C"
    assert cc.exam_id == mlo.exam_id == "A123456" and cc.identifiers == ("A123456",)


def test_stores_only_clinical_and_retained_columns(write_table):
    path = write_table(
        "file;Patient Name (Last, First);PESEL;姓名;Geb.;Biopsy no;Reader;ER status;Ki-67 (%);Machine",
        "a.pgm;Roe, Jo;44051401359;王芳;14.5.1944;H-77;JR;positive;20;GE",
    )
    entries = source_readers.read_source_entries(path, mapping=TableMapping(retained=("machine",)))
    (entry,) = entries
    assert entry.diagnosis.details == {"ER status": "positive", "Ki-67 (%)": "20", "Machine": "GE"}
    assert entry.retained_columns == ("Machine",)
    assert entries.notes[-1].endswith(": Patient Name (Last, First), PESEL, 姓名, Geb., Biopsy no, Reader.")
    assert (entry.patient_names, entry.birth_dates) == (("Roe, Jo", "王芳"), ("14.5.1944",))
    assert entry.identifiers == ("44051401359", "H-77")


def test_issuer_column_overrides_mapping_issuer(write_table):
    path = write_table("file,patient,issuer", "a.pgm,1,South", "b.pgm,1,")
    assert [entry.id_namespace for entry in source_readers.read_source_entries(path)] == [
        "South",
        str(path.resolve()),
    ]
    entries = source_readers.read_source_entries(path, mapping=TableMapping(issuer="North"))
    assert [entry.id_namespace for entry in entries] == ["South", "North"]


def test_diagnosis_no_finding_is_normal_and_negative_is_rejected(write_table):
    (entry,) = source_readers.read_source_entries(write_table("file,diagnosis", "a.pgm,No finding"))
    assert entry.diagnosis == Diagnosis(normal=True)
    assert case_table.preview_table(write_table("file,diagnosis", "a.pgm,negative")).errors
