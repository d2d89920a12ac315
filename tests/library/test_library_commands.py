"""The `mammoview library` commands."""

import io
import json
import os
from pathlib import Path

import pytest

from mammoview.cli import main
from mammoview.images.png_writer import write_png
from mammoview.store import LibrarySnapshot
from tests.library.generated_images import generate_image, save_image


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command):
        status = main(["library", *command.split()])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def table(tmp_path):
    circle = generate_image(1).diagnosis.index_lesion.circle
    rows = [
        f"{save_image(tmp_path, 1).name},H-1,benign,{circle.x:.0f},{circle.y:.0f},30",
        f"{save_image(tmp_path, 2).name},H-2,normal,,,",
    ]
    (tmp_path / "cases.csv").write_text("\n".join(["file,patient,pathology,x,y,radius", *rows]))
    return tmp_path / "cases.csv"


@pytest.mark.slow
def test_build_info_edit_and_remove(run, table):
    assert run("build cases.csv -o lib")[:2] == (0, "2 images added.\n")
    assert run("add cases.csv --library lib")[:2] == (0, "0 images added, 2 already there.\n")
    assert run("edit image1 --library lib --pathology malignant --note biopsy")[0] == 0
    summary = json.loads(run("info --library lib --json")[1])
    assert (summary["films"], summary["patients"], summary["marked_lesions"]) == (2, 2, 1)
    assert summary["pathology"] == {"malignant": 1, "normal": 1}
    assert "\tcases.csv\tlesion, malignant\t\tbiopsy" in run("info lib --cases")[1]

    status, _, error = run("remove image1 image9 --library lib")
    assert status == 1 and "no case image9" in error and len(LibrarySnapshot.open("lib").cases) == 2
    status, output, _ = run("remove image1 image2.png --library lib")
    assert (status, output.count("Removed case-")) == (0, 2) and not list(Path("lib/pixels").iterdir())
    assert json.loads(run("info lib --json")[1])["films"] == 0


@pytest.mark.slow
def test_missing_image_is_reported_with_exit_status_1(run, table):
    table.with_name("image1.png").unlink()
    status, output, error = run("build cases.csv -o lib")
    assert (status, output) == (1, "1 image added, 1 left out.\n") and "row 2, image1.png: " in error


@pytest.mark.slow
def test_add_image_then_amend_labels(run, tmp_path):
    save_image(tmp_path, 1)
    circle = generate_image(1).diagnosis.index_lesion.circle
    labels = (
        f"--at {circle.x},{circle.y} --pathology Benign --finding circumscribed --density b --patient H-1"
    )
    assert run(f"add image1.png --library lib {labels}")[:2] == (0, "1 image added.\n")
    assert "labels were updated" in run("add image1.png --library lib --note cyst")[1]
    store = LibrarySnapshot.open("lib")
    (case,) = store.cases
    diagnosis = case.diagnosis
    assert (diagnosis.pathology, diagnosis.finding, diagnosis.density, diagnosis.note) == (
        "benign",
        "circumscribed",
        "B",
        "cyst",
    )
    assert case.patient == store.compute_pseudonym("H-1") and diagnosis.index_lesion.circle.radius > 5


@pytest.mark.parametrize(
    ("labels", "cause"), [("--at 9000,5,9", "outside"), ("--at 99,500,9 --pathology normal", "no lesion")]
)
def test_invalid_labels_create_no_library(run, tmp_path, labels, cause):
    save_image(tmp_path, 1)
    status, _, error = run(f"add image1.png --library lib {labels}")
    assert status == 1 and cause in error and not (tmp_path / "lib").exists()


@pytest.mark.slow
def test_add_exam_then_edit_title_terms_and_outline(run, tmp_path):
    save_image(tmp_path, 1), save_image(tmp_path, 2)
    circle = generate_image(1).diagnosis.index_lesion.circle
    assert (
        run(f"add image1.png image2.png --library lib --at {circle.x},{circle.y},30 --lesions-only")[0] == 0
    )
    terms = "--pathology high-risk --histology ADH --category 4A --mass-margin spiculated"
    assert (
        "high-risk, BI-RADS 4a, spiculated, ADH" in run(f"edit image1 --library lib --title Scar {terms}")[1]
    )
    assert "malignant, spiculated, ADH" in run("edit Scar --library lib --pathology malignant --category=")[1]
    write_png(tmp_path / "none.png", generate_image(1).breast & False)
    assert run("outline Scar --library lib --breast none.png")[0] == 1
    assert run("outline Scar --library lib --pectoral none.png")[0] == 0
    store = LibrarySnapshot.open("lib")
    assert (
        not store.read_anatomy(store.cases[0].digest).pectoral.any()
        and not store.cases[0].diagnosis.index_lesion.high_risk
    )
    summary = json.loads(run("info lib --json")[1])
    assert (summary["patients"], summary["exams"], summary["full_resolution"]) == (1, 1, {"lesions": 2})


@pytest.mark.slow
def test_separates_ids_of_two_tables_and_propagates_exam_density(run, tmp_path):
    for seed in (1, 2, 3):
        save_image(tmp_path, seed)
    (tmp_path / "north.csv").write_text("file,patient,exam,density\nimage1.png,001,e,C\nimage2.png,001,e,\n")
    (tmp_path / "south.csv").write_text("file,patient,exam\nimage3.png,1,e\n")
    assert run("build north.csv -o lib")[0] == run("add south.csv --library lib")[0] == 0
    summary = json.loads(run("info lib --json")[1])
    assert (summary["patients"], summary["exams"], summary["density"]) == (2, 2, {"C": 2, "unknown": 1})


@pytest.mark.slow
def test_info_reports_corrupt_shard(run, table, tmp_path):
    run("build cases.csv -o lib")
    (shard,) = tmp_path.glob("lib/films-*")
    os.truncate(shard, 99)
    status, _, error = run("info lib")
    assert status == 1 and f"{shard.name} is damaged" in error


@pytest.mark.parametrize(
    ("answer", "option", "download_count"), [("", "", 0), ("y\n", "", 1), ("", "--accept-licence", 1)]
)
def test_nothing_is_downloaded_before_the_licence_is_accepted(
    run, monkeypatch, answer, option, download_count
):
    calls = []
    monkeypatch.setattr(
        "mammoview.sources.mias.download.download_mias", lambda directory, **_: calls.append(directory)
    )
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    status, _, error = run(f"download --folder here --url http://127.0.0.1:1/ {option}")
    assert "research only" in error and (len(calls), status) == (download_count, 1 - download_count)


def test_library_combines_public_and_private_cases(run, table, mias, tmp_path):
    (tmp_path / "some").mkdir()
    for name in ("Info.txt", "mdb009.pgm", "mdb010.pgm"):
        (tmp_path / "some" / name).write_bytes(next(mias.rglob(name)).read_bytes())
    assert run("build some -o lib")[0] == run("add cases.csv --library lib")[0] == 0
    cases = LibrarySnapshot.open("lib").cases
    assert [(case.name, case.patient) for case in cases[:2]] == [
        ("mdb009", "mias-005"),
        ("mdb010", "mias-005"),
    ]
    assert [case.source for case in cases] == ["mini-MIAS"] * 2 + ["cases.csv"] * 2
