"""Tables with nonstandard layouts, read through a `TableMapping`."""

import argparse
import shlex

import openpyxl
import pytest

from mammoview.cli.table_options import add_table_options, build_table_mapping
from mammoview.errors import ImageError, SourceError
from mammoview.sources import source_readers
from mammoview.sources.tables import case_table
from mammoview.sources.tables.histology import PATHOLOGY_CHOICES
from mammoview.sources.tables.mapping import TableMapping
from mammoview.sources.tables.table_reader import UnknownValue
from mammoview.values.geometry import Circle
from tests.images.dicom_files import generate_tissue, write_dicom


def parse_mapping(text):
    parser = argparse.ArgumentParser()
    add_table_options(parser)
    return build_table_mapping(parser.parse_args(shlex.split(text)))


def write_image(path, **tags):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_dicom(path, generate_tissue(120, 100), **tags)


def test_preview_exposes_ambiguities_and_mapping_resolves_them(write_table):
    path = write_table(
        "Bild;Pathlogy;x;y;w;h;Seite", "a.pgm;pos;10;10;20;20;li", "b.pgm;pos;;;;;li", "mdb001.pgm;B;;;;;"
    )
    unmapped = case_table.preview_table(path)
    assert [
        (heading.text, heading.suspected_column) for heading in unmapped.headings if heading.is_ignored
    ] == [
        ("Bild", None),
        ("Pathlogy", "pathology"),
        ("Seite", None),
    ]
    assert unmapped.needs_xy_mode and len(unmapped.errors) == 3 and len(unmapped.rows) == 3
    columns = {"file": "Bild", "pathology": "Pathlogy", "side": "Seite"}
    with_columns = case_table.preview_table(path, mapping=TableMapping(columns, xy="corner"))
    assert with_columns.unknown_values == (
        UnknownValue("pathology", "pos", PATHOLOGY_CHOICES, 2),
        UnknownValue("side", "li", ("L", "R", "unknown"), 2),
    )
    values = {("pathology", "pos"): "malignant", ("Seite", "LI"): "L"}
    with_values = case_table.preview_table(path, mapping=TableMapping(columns, values, xy="corner"))
    assert not with_values.errors
    assert with_values.rows[0] == ("2", "a.pgm", "malignant", "10", "10", "20", "20", "L", "20, 20, 10")


def test_error_names_option_and_mapped_histology_preserves_text(write_table):
    path = write_table("file,histology", "a.pgm,Myofibroblastoma")
    with pytest.raises(SourceError, match='--value "histology:Myofibroblastoma=MEANING"'):
        source_readers.read_source_entries(path)
    entries = source_readers.read_source_entries(
        path, mapping=parse_mapping("--value histology:myofibroblastoma=benign --value histology:x=M")
    )
    (entry,) = entries
    assert entries.notes[-1].startswith("No cell of histology says 'x'")
    assert (entry.diagnosis.pathology, entry.diagnosis.index_lesion.histology) == (
        "benign",
        "Myofibroblastoma",
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("--column Seite=side", "no heading 'Seite'"),
        ("--column result=outcome", "no column 'outcome'"),
        ("--file-pattern {image}.pgm", "no heading 'image'"),
        ("--file-pattern a.pgm", "heading in braces"),
        ("--file-pattern {folder}/{file}", "Row 2, column folder: it is empty"),
        ("--column result=pathology --value result:1=bad", "Row 2, column result: 'bad' is not one of"),
    ],
)
def test_rejects_invalid_mapping(write_table, text, message):
    with pytest.raises(SourceError, match=message):
        source_readers.read_source_entries(
            write_table("file,result,folder", "a.pgm,1,"), mapping=parse_mapping(text)
        )


def test_reads_vindr_mammo_layout(write_table, tmp_path):
    for name in ("s1/i1", "s1/i2", "s2/i3"):
        write_image(tmp_path / "images" / f"{name}.dicom")
    path = write_table(
        "study_id,series_id,image_id,laterality,view_position,height,width,breast_birads,breast_density,"
        "finding_categories,finding_birads,xmin,ymin,xmax,ymax,split",
        "s1,e1,i1,R,CC,120,100,BI-RADS 5,DENSITY C,\"['Suspicious Calcification', 'Mass']\",BI-RADS 4,"
        "-5.5,20.25,45.5,40.75,training",
        "s1,e1,i2,L,CC,120,100,BI-RADS 1,DENSITY C,['No Finding'],,,,,,training",
        "s2,e2,i3,L,MLO,120,100,BI-RADS 4,DENSITY B,['No Finding'],,,,,,test",
    )
    mapping = parse_mapping(
        "--file-pattern images/{study_id}/{image_id}.dicom --column study_id=patient --column study_id=exam "
        "--value 'finding:No Finding=normal'"
    )
    abnormal, normal, suspected = source_readers.read_source_entries(path, mapping=mapping)
    (lesion,) = abnormal.diagnosis.lesions
    assert (lesion.circle, lesion.finding) == (Circle(20, 30.5, 25.5), "calcification and mass")
    assert (lesion.category, lesion.pathology, abnormal.diagnosis.density) == ("4", None, "C")
    assert (abnormal.patient_id, abnormal.exam_id, abnormal.read_image().header.view_label) == (
        "s1",
        "s1",
        "RCC",
    )
    assert normal.diagnosis.normal and not suspected.diagnosis.normal and not suspected.diagnosis.lesions


def test_reads_rsna_layout(write_table, tmp_path):
    write_image(tmp_path / "train_images" / "11" / "501.dcm")
    path = write_table(
        "site_id,patient_id,image_id,laterality,view,age,cancer,biopsy,invasive,BIRADS,implant,density,"
        "machine_id,difficult_negative_case",
        "1,11,501,L,CC,61.0,1,1,1,0.0,0,B,29,False",
        "2,12,502,R,MLO,50.0,0,0,0,,0,,21,False",
    )
    mapping = parse_mapping(
        "--file-pattern train_images/{patient_id}/{image_id}.dcm --column patient_id=patient "
        "--column patient_id=exam --column cancer=pathology "
        "--value cancer:1=malignant --value cancer:0=normal"
    )
    cancer, other = source_readers.read_source_entries(path, mapping=mapping)
    assert (cancer.diagnosis.pathology, cancer.diagnosis.index_lesion.category) == ("malignant", "0")
    assert cancer.diagnosis.details == {"age": "61.0", "biopsy": "1", "invasive": "1", "implant": "0"}
    assert cancer.read_image().header.view_label == "LCC" and other.diagnosis.normal
    assert other.location == "row 3, train_images/12/502.dcm"


@pytest.mark.slow
def test_partial_cmmd_copy_gives_only_its_patients_named_breasts(tmp_path):
    for number, (side, view) in enumerate([("L", "CC"), ("L", "MLO"), ("R", "CC"), ("R", "MLO")], start=1):
        path = tmp_path / "CMMD" / "D1-0001" / "study" / "series" / f"1-{number}.dcm"
        write_image(path, ImageLaterality=side, ViewPosition=view, PatientID="D1-0001")
    book = openpyxl.Workbook()
    book.active.append(["ID1", "LeftRight", "Age", "number", "abnormality", "classification", "subtype"])
    book.active.append(["D1-0001", "R", 44, 2, "both", "Malignant", "Luminal B"])
    for number in range(2, 1873):
        book.active.append([f"D1-{number:04}", "L", 50, 2, "mass", "Benign", None])
    book.save(tmp_path / "clinical.xlsx")
    mapping = parse_mapping(
        "--file-pattern CMMD/{ID1} --column ID1=patient --column classification=pathology "
        "--value 'finding:both=calcification and mass'"
    )
    entries = source_readers.read_source_entries(tmp_path / "clinical.xlsx", mapping=mapping)
    available = entries.items
    assert [entry.read_image().header.view_label for entry in available] == ["RCC", "RMLO"]
    assert {(entry.diagnosis.finding, entry.diagnosis.pathology) for entry in available} == {
        ("calcification and mass", "malignant")
    }
    assert available[0].diagnosis.details == {"Age": "44", "subtype": "Luminal B"}
    assert entries.notes[0] == "No such folder in this copy, so left out: rows 3, 4, 5, 6, 7 and 1866 more."
    (tmp_path / "CMMD").rename(tmp_path / "elsewhere")
    with pytest.raises(SourceError, match="None of the 1,872 files exists"):
        source_readers.read_source_entries(tmp_path / "clinical.xlsx", mapping=mapping)


def test_rejects_ambiguous_directory_row(write_table, tmp_path):
    for name, side, patient in (("p/1", "L", "7"), ("p/2", "R", "7"), ("p/3", "R", "7"), ("q/1", "L", "8")):
        write_image(tmp_path / "all" / name, ImageLaterality=side, PatientID=patient)
    path = write_table("file,side,pathology,x,y", "all/p,,M,,", "all/p,R,M,5,5", "all,L,M,,", "all/q,R,M,,")
    preview = case_table.preview_table(path)
    for error, message in zip(preview.errors, ["which breast", "only one", "several patients"], strict=True):
        assert message in error
    with pytest.raises(ImageError, match="no readable image that states the row's side"):
        preview.entries.items[0].read_image()
