import pickle
import tarfile
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mammoview.errors import ImageError, SourceError
from mammoview.sources import mias, source_readers
from mammoview.sources.mias import archives
from mammoview.values.cases import Lesion
from mammoview.values.geometry import Circle
from tests.sources.archives import FILES, create_pgm, write_archive


def test_reads_real_archive_including_irregular_rows(data):
    images = {entry.name: entry for entry in source_readers.read_source_entries(data / "all-mias.tar.gz")}
    assert Counter(image.diagnosis.normal for image in images.values()) == {True: 207, False: 115}
    assert sum(bool(lesion.circle) for image in images.values() for lesion in image.diagnosis.lesions) == 119
    assert images["mdb001"].diagnosis.lesions == (
        Lesion(Circle(535, 598, 197), "circumscribed", "benign", mass_margin="circumscribed"),
    )
    assert {lesion.pathology for lesion in images["mdb144"].diagnosis.lesions} == {"benign", "malignant"}
    assert images["mdb216"].diagnosis.lesions == (Lesion(None, "calcification", "malignant"),)
    header = images["mdb010"].read_image().header
    assert (header.patient_id, header.side, header.spacing_mm) == ("mias-005", "R", 0.2)


@pytest.mark.parametrize("name", ["a.tar.gz", "a.tar", "a.zip", "folder"])
@pytest.mark.parametrize("nesting", ["", "copy/all-mias/"])
def test_reads_partial_copy_in_any_container(tmp_path, name, nesting):
    files = {nesting + file: content for file, content in FILES.items()} | {"__MACOSX/._mdb001.pgm": b"x"}
    entries = source_readers.read_source_entries(write_archive(tmp_path / name, files))
    abnormal, normal = entries
    assert (abnormal.name, abnormal.public, abnormal.diagnosis.density) == ("mdb001", True, "glandular")
    assert abnormal.diagnosis.lesions[0].circle == Circle(100, 1000, 9)
    assert normal.diagnosis.normal
    assert pickle.loads(pickle.dumps(normal.read_image))().pixels.max() == 20
    assert entries.notes == (f"1 of the 3 images in Info.txt are not in {name}.",)
    assert "Suckling" in source_readers.get_attribution(abnormal.source)


def test_image_without_info_row_has_unknown_diagnosis(tmp_path):
    entries = source_readers.read_source_entries(
        write_archive(tmp_path / "a.zip", FILES | {"mdb009.pgm": create_pgm(9)})
    )
    assert entries.items[-1].diagnosis.pathology is None
    assert "mdb009 has no row" in entries.notes[0]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"mdb001.pgm": create_pgm(1)}, "no Info.txt"),
        ({"Info.txt": FILES["Info.txt"]}, "no mini-MIAS images"),
        (FILES | {"Info.txt": b"mdb001 G NROM"}, "line 1"),
        (FILES | {"Info.txt": b"mdb001 G NORM\nmdb001 G CIRC M"}, "line 2: it contradicts"),
        (FILES | {"Info.txt": b"mdb001 G CIRC M 5 1024 5"}, "outside the image"),
        (FILES | {"old/Info.txt": b"mdb001 G NORM"}, "disagree about mdb001"),
    ],
)
def test_rejects_missing_or_inconsistent_info(tmp_path, files, message):
    with pytest.raises(SourceError, match=message):
        source_readers.read_source_entries(write_archive(tmp_path / "a.zip", files))


def test_rejects_resized_image(tmp_path):
    entries = source_readers.read_source_entries(
        write_archive(tmp_path / "a", FILES | {"mdb001.pgm": create_pgm(9, 512)})
    )
    with pytest.raises(ImageError, match="1024 x 1024"):
        entries.items[0].read_image()


@pytest.mark.parametrize("name", ["a.tar.gz", "a.zip"])
@pytest.mark.parametrize("end_offset", [0, 1, 700, -5])
def test_rejects_truncated_archive(tmp_path, name, end_offset):
    path = write_archive(tmp_path / name)
    path.write_bytes(path.read_bytes()[:end_offset])
    with pytest.raises(SourceError, match="damaged, cut short"):
        source_readers.read_source_entries(path)


@pytest.mark.parametrize("name", ["a.tar.gz", "a.zip"])
@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_FILE_BYTES", 10**6), ("MAX_TOTAL_BYTES", 2 * 10**6), ("MAX_MEMBERS", 2)]
)
def test_enforces_archive_size_limits(tmp_path, monkeypatch, name, limit, value):
    monkeypatch.setattr(archives, limit, value)
    with pytest.raises(SourceError, match=r"(larger|more) than"):
        source_readers.read_source_entries(write_archive(tmp_path / name))


def test_archive_reader_writes_nothing_and_ignores_links(tmp_path):
    (tmp_path / "in").mkdir()
    path = write_archive(tmp_path / "in" / "a.tar", FILES | {"../mdb003.pgm": create_pgm(3)})
    with tarfile.open(path, "a") as archive:
        link = tarfile.TarInfo("mdb004.pgm")
        link.type, link.linkname = tarfile.SYMTYPE, "mdb001.pgm"
        archive.addfile(link)
    assert [entry.name for entry in source_readers.read_source_entries(path)] == [
        "mdb001",
        "mdb002",
        "mdb003",
    ]
    assert sorted(tmp_path.rglob("*")) == [path.parent, path]


@given(
    circle=st.tuples(st.integers(0, 1023), st.integers(0, 1023), st.integers(1, 200)),
    code=st.sampled_from(sorted(mias.FINDING_CODES)),
    separator=st.sampled_from([" ", "\t", "   "]),
    preamble=st.sampled_from(["", "REFNUM BG CLASS SEVERITY X Y RADIUS \r\n", "1st column: reference\n\n"]),
)
def test_parses_any_row_with_y_from_bottom(circle, code, separator, preamble):
    x, y, radius = circle
    diagnoses = mias.parse_info(preamble + separator.join(map(str, ["mdb007", "D", code, "M", *circle])))
    (lesion,) = diagnoses["mdb007"].lesions
    assert (lesion.circle, lesion.pathology) == (Circle(x, 1023 - y, radius), "malignant")
    assert lesion.finding == mias.FINDING_CODES[code]


@given(st.lists(st.sampled_from(["G", "NORM", "CIRC", "B", "12", "*NOTE 3*", "x"]), max_size=6))
def test_only_exact_normal_row_is_normal(words):
    try:
        normal = mias.parse_info(" ".join(["mdb001", *words]))["mdb001"].normal
    except SourceError:
        normal = False
    assert normal == (words == ["G", "NORM"])
