"""End-to-end tests of `evaluate --report`."""

import json
import re
from contextlib import redirect_stdout
from dataclasses import replace
from io import StringIO
from xml.etree import ElementTree

import pytest

from mammoview.cli import main
from mammoview.errors import CancelledError
from mammoview.evaluation.report import neighborhood_search_paper
from mammoview.evaluation.report.writer import write_report
from mammoview.library.build import build_from_entries
from mammoview.search.library import Library
from mammoview.selection.methods import SELECTION_METHODS
from mammoview.sources.synthetic import build_demo_entries
from mammoview.values.cases import Diagnosis
from mammoview.values.search import Options

MARKUP = "<script>alert(1)</script> & co"


def run_evaluate(library, report, *arguments):
    """Run the command and return the report, parsed as XML, and the printed JSON."""
    with redirect_stdout(StringIO()) as stdout:
        assert (
            main(["evaluate", "--library", str(library), "--report", str(report), "--json", *arguments]) == 0
        )
    return ElementTree.parse(report).getroot(), json.loads(stdout.getvalue())


def get_text(element):
    return " ".join(element.itertext())


def find_section(page, title):
    (matching_section,) = [element for element in page.iter("section") if title in element.find("h2").text]
    return matching_section


def parse_first_table(element):
    return {row[0].text: [cell.text for cell in row[1:]] for row in element.find(".//tbody")}


@pytest.fixture(scope="module")
def report(demo_copy):
    return run_evaluate(demo_copy, demo_copy.parent / "résumé.html")


@pytest.fixture
def no_weights(monkeypatch, tmp_path):
    monkeypatch.setenv("MAMMOVIEW_WEIGHTS", str(tmp_path / "none"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


def test_report_starts_with_printed_metrics(report):
    page, metrics = report
    rows = parse_first_table(page.find(".//section"))
    assert list(rows) == [metric["title"] for metric in metrics.values()]
    for metric in metrics.values():
        assert (
            " ".join(rows[metric["title"]][0].split())
            == f"{metric['value']:.3f} ({metric['low']:.3f} to {metric['high']:.3f})"
        )


@pytest.mark.parametrize(
    ("title", "row_count"),
    [
        ("First paper: precision and recall", 3),
        ("contrast up to", 6),
        ("four segmentations", 4),
        ("four baseline descriptors", 5),
        ("selection methods on whole images", len(SELECTION_METHODS)),
        ("Third paper", 6),
    ],
)
def test_each_experiment_reports_both_protocols(report, title, row_count):
    experiment = find_section(report[0], title)
    captions = [element.text for element in experiment.iter("caption")]
    assert captions[0].startswith("Strict protocol")
    assert any(caption.startswith("The paper's own protocol") for caption in captions)
    assert len(parse_first_table(experiment)) == row_count
    assert experiment.findall(".//svg")
    assert "could not run" not in get_text(experiment)


def test_every_method_is_compared_on_the_learned_features(report):
    rows = parse_first_table(find_section(report[0], "learned features"))
    assert list(rows) == [method.title for method in SELECTION_METHODS.values()]


def test_report_has_no_external_resources(report):
    page = report[0]
    assert page.find(".//h1").text.endswith("Müller & sons")
    assert not {element.tag for element in page.iter()} & {"script", "link", "img", "iframe", "image"}
    anchors = {f"#{element.get('id')}" for element in page.iter("section")}
    assert {element.get("href") for element in page.iter("a")} == anchors
    assert not re.search(r"://|url\(|\b(nan|inf)\b", ElementTree.tostring(page, "unicode"))


def test_report_states_when_library_is_not_mias(report):
    assert "This library holds other images" in get_text(report[0])
    assert "not real patients" in get_text(find_section(report[0], "Sources"))


def test_method_that_selects_no_feature_reports_its_error(demo_copy, report, monkeypatch):
    impossible = replace(SELECTION_METHODS["starminer"].parameters[0], default=5)
    starminer = replace(
        SELECTION_METHODS["starminer"],
        parameters=(impossible, *SELECTION_METHODS["starminer"].parameters[1:]),
    )
    monkeypatch.setitem(SELECTION_METHODS, "starminer", starminer)
    blocks = neighborhood_search_paper.compare_on_fused_features(Library.open(demo_copy), lambda *_: None)
    rows = parse_first_table(ElementTree.fromstring(f"<div>{''.join(blocks)}</div>"))
    assert len(rows["StARMiner"]) == 1
    assert "kept no feature" in rows["StARMiner"][0]
    assert len(rows["mRMR"]) == 6


def test_cancellation_preserves_existing_report(demo_copy, report, tmp_path):
    def cancel(task, done, total):
        if task == "Comparing segmentations":
            raise CancelledError

    (path := tmp_path / "report.html").write_text("earlier")
    with pytest.raises(CancelledError):
        write_report(Library.open(demo_copy), path, [], Options(), progress=cancel)
    assert path.read_text() == "earlier"


@pytest.mark.parametrize("name", ["image.png", "no/such/directory.html"])
def test_invalid_report_path_is_rejected_before_evaluation(tmp_path, capsys, name):
    (tmp_path / "image.png").write_text("pixels")
    assert main(["evaluate", "--library", str(tmp_path / "absent"), "--report", str(tmp_path / name)]) == 1
    assert "report" in capsys.readouterr().err
    assert (tmp_path / "image.png").read_text() == "pixels"


@pytest.mark.slow
def test_unlabeled_library_reports_why_experiments_were_skipped(no_weights, tmp_path, capsys):
    entries = [replace(entry, diagnosis=Diagnosis(), source=MARKUP) for entry in build_demo_entries()[:3]]
    build_from_entries(tmp_path / "library", entries)
    page, printed = run_evaluate(tmp_path / "library", tmp_path / "report.html", "--features", "region")
    assert printed == {}
    assert (
        capsys.readouterr().err.count("could not run")
        == get_text(page).count("experiment could not run")
        == 10
    )
    assert "both normal and abnormal" in get_text(find_section(page, "four segmentations"))
    assert "annotated benign lesions" in get_text(find_section(page, "Third paper"))
    assert list(parse_first_table(find_section(page, "Sources").findall("div")[1])) == [MARKUP]


@pytest.mark.slow
def test_library_without_normal_images_is_scored_by_pathology(no_weights, tmp_path):
    build_from_entries(
        tmp_path / "library", [entry for entry in build_demo_entries() if entry.diagnosis.lesions][:6], jobs=1
    )
    page, _ = run_evaluate(tmp_path / "library", tmp_path / "report.html", "--features", "region")
    assert list(parse_first_table(find_section(page, "This lookup")))[:2] == ["benign", "malignant"]
    assert "both normal and abnormal" in get_text(find_section(page, "Second paper"))


@pytest.mark.slow
@pytest.mark.parametrize("image_count", [1, 2, 4])
def test_small_library_produces_report(no_weights, tmp_path, image_count):
    build_from_entries(tmp_path / "library", build_demo_entries()[:image_count], jobs=1)
    page, _ = run_evaluate(tmp_path / "library", tmp_path / "report.html", "--features", "region")
    assert "This library is small" in get_text(page)
    assert image_count == 1 or "image model" in get_text(find_section(page, "learned features"))
    assert "could not run" in get_text(find_section(page, "Third paper"))
