"""The commands, flags, JSON keys and Python names documented by release 0.2.0 still work."""

import inspect
import re
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import numpy as np
import pydicom
import pytest

from mammoview.cli import main
from tests.pacs.servers import StrictPacs

TABLE_FLAGS = "--column --value --file-pattern --xy"
INPUT_FLAGS = f"--from --at --preset {TABLE_FLAGS}"
SEARCH_FLAGS = "--library --whole --features --method --label --set --json --weights"
BUILD_FLAGS = f"--jobs --scheduler --lesions-only --keep-column --issuer {TABLE_FLAGS}"
LABEL_FLAGS = (
    "--library --title --note --density --finding --pathology --category --mass-shape --mass-margin "
    "--calcification-morphology --calcification-distribution --histology"
)
SERVER_FLAGS = (
    "--calling-ae --method --receive-port --sender --ca-file --certificate-file --key-file --timeout"
)
COMMAND_FLAGS = {
    "": "--demo --library --self-test --server --accession --study",
    "query": f"{INPUT_FLAGS} {SEARCH_FLAGS} --patient --dicom-out -k",
    "features": f"{INPUT_FLAGS} --features --whole",
    "segment": f"{INPUT_FLAGS} --out --sheet",
    "evaluate": f"{SEARCH_FLAGS} --preset --regions --other --report --masks --films",
    "studies": "--json",
    "info": "--json",
    "marks": "--json",
    "render": "-o --frame --no-overlays",
    "library build": f"-o {BUILD_FLAGS}",
    "library download": "-o --all --accept-licence --folder --url --tables-url",
    "library add": f"{BUILD_FLAGS} {LABEL_FLAGS} --at --patient",
    "library edit": f"{LABEL_FLAGS} --lesion",
    "library history": "--library --forget",
    "library undo": "--library --to --to-source",
    "library outline": "--library --pectoral --breast",
    "library remove": "--library",
    "library review": "--remove --keep-column --names-as-titles",
    "library info": "--json --cases --check",
    "pacs echo": f"--server {SERVER_FLAGS}",
    "pacs find": "--server --patient-id --name --accession --date --today --json",
    "pacs get": "--server --study --patient-id -o",
    "pacs send": "--server",
    "pacs save": f"--user --login {SERVER_FLAGS}",
}
PYTHON_PARAMETERS = {
    "mammoview:fetch_weights": "progress",
    "mammoview:build_library": "source path progress",
    "mammoview:Library.open": "path",
    "mammoview:query": "library image at options preset progress",
    "mammoview:segment": "image at preset",
    "mammoview:describe": "image features at whole preset",
    "mammoview:Options": "whole features method label parameters k findings pathologies densities terms "
    "text patient_ids exclude_own_patient",
    "mammoview.selection.methods:select": "parameters progress",
    "mammoview.selection.mrmr:Mrmr": "count",
    "mammoview.selection.t_test:TTest": "level",
    "mammoview.selection.starminer:StarMiner": "difference deviation confidence",
    "mammoview.selection.graph:GraphAnalysis": "level correlation",
    "mammoview.selection.fd_ase:FdAse": "gain",
    "mammoview.selection.sfs:ForwardSelection": "count neighbours",
    "mammoview.selection.sfs:ForwardSelection.fit": "patients progress",
    "mammoview.selection.sbs:BackwardSelection": "count neighbours",
    "mammoview.selection.neighbourhood:NeighbourhoodSearch": "trials neighbours seed",
    "mammoview.selection.genetic:GeneticSearch": "population generations crossover mutation neighbours seed",
}


def import_name(qualified_name):
    module_name, attribute_path = qualified_name.split(":")
    return attrgetter(attribute_path)(import_module(module_name))


def assert_has_keys(record, keys):
    assert set(keys.split()) <= set(record)


def assert_has_attributes(value, attribute_paths):
    for path in attribute_paths.split():
        parent_path, _, name = path.rpartition(".")
        assert hasattr(attrgetter(parent_path)(value) if parent_path else value, name), path


@pytest.mark.parametrize("command", COMMAND_FLAGS)
def test_command_has_its_flags(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*command.split(), "--help"])
    assert_has_keys(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", capsys.readouterr().out), COMMAND_FLAGS[command])


@pytest.mark.parametrize("qualified_name", PYTHON_PARAMETERS)
def test_callable_has_its_parameters(qualified_name):
    parameters = inspect.signature(import_name(qualified_name)).parameters
    assert_has_keys(parameters, PYTHON_PARAMETERS[qualified_name])


@pytest.mark.slow
def test_query_prints_its_json_keys(run_json_command):
    (answer,) = run_json_command("query images/query.dcm --library library --method none --json")
    assert_has_keys(answer, "image region suggestions matches by_diagnosis doubts")
    assert_has_keys(answer["by_diagnosis"], "malignant benign normal unknown")
    assert_has_keys(answer["region"], "x y radius")
    assert answer["suggestions"][0] == answer["region"]
    match = answer["by_diagnosis"]["malignant"][0]
    assert_has_keys(
        match, "case patient distance finding pathology density closeness source library high_risk terms"
    )
    assert_has_keys(match["region"], "x y radius")
    assert_has_keys(match["terms"], "category mass_shape mass_margin histology")


@pytest.mark.slow
def test_evaluate_prints_its_json_keys(run_json_command):
    (metrics,) = run_json_command("evaluate --library library --features region --method none --json")
    assert_has_keys(metrics, "steadiness first_hit any_hit region_abnormal lesion_finding lesion_pathology")
    assert_has_keys(metrics, "automatic film_abnormal film_density")
    for metric in metrics.values():
        assert_has_keys(metric, "title value low high chance queries")


def test_listings_print_their_json_keys(run_json_command):
    (summary,) = run_json_command("library info library --json")
    assert_has_keys(summary, "bytes format tables")
    assert_has_keys(summary["tables"][0], "name recipe")
    (saved_image,) = run_json_command("marks --json")
    assert_has_keys(saved_image, "saved kept file")


def test_segment_and_render_write_their_files(run_command):
    run_command("segment images/query.dcm --at 40,70 --out output --sheet output/sheet.png")
    run_command("render images/query.dcm -o output/rendered.png")
    names = [path.relative_to("output").as_posix() for path in Path("output").rglob("*.png")]
    assert_has_keys(names, "query/breast.png query/labels.png query/pectoral.png query/roi.png")
    assert_has_keys(names, "sheet.png rendered.png")


@pytest.mark.slow
def test_library_commands_add_edit_and_remove_a_case(run_command, run_json_command):
    run_command("library add images/query.dcm --library library --at 40,70,10 --pathology malignant --jobs 1")
    run_command("library edit query --library library --category 4b --mass-shape oval --title Added")
    (summary,) = run_json_command("library info library --json --cases")
    (lesion,) = summary["cases"][-1]["diagnosis"]["lesions"]
    assert (lesion["pathology"], lesion["category"], lesion["mass_shape"]) == ("malignant", "4b", "oval")
    run_command("library remove Added --library library")
    assert run_json_command("library info library --json")[0]["films"] == 7


def test_pacs_commands_find_and_retrieve_a_study(run_command, run_json_command):
    server = StrictPacs([pydicom.dcmread("images/query.dcm")])
    try:
        run_command(f"pacs save local {server.address} --method get")
        assert [line.split()[0] for line in run_command("pacs servers").splitlines()] == [
            "main",
            "web",
            "local",
        ]
        (study,) = run_json_command("pacs find --server local --patient-id GEN-Q --json")
        paths = run_command(f"pacs get --server local --study {study['study_uid']} -o study").splitlines()
    finally:
        server.stop()
    assert_has_keys(study, "patient_id name birth_date date accession description modalities instances")
    assert [pydicom.dcmread(path).PatientID for path in paths] == ["GEN-Q"]


@pytest.mark.slow
def test_python_results_have_their_attributes():
    report = import_name("mammoview:build_library")("cases.csv", "library")
    assert_has_attributes(report, "added updated unchanged failed")
    library = import_name("mammoview:Library.open")("library")
    assert_has_attributes(library, "cases")
    image = import_name("mammoview:open_film")("images/query.dcm")
    options = import_name("mammoview:Options")(features="region", method="none", k=5)
    answer = import_name("mammoview:query")([library], image, at=(40, 70), options=options)
    assert isinstance(answer, import_name("mammoview:Answer"))
    assert_has_attributes(answer, "region suggestions matches by_diagnosis doubts options notes")
    assert_has_attributes(answer.matches[0], "case.name finding pathology closeness")
    steps = import_name("mammoview:segment")(image, at=(40, 70))
    assert_has_attributes(steps, "breast.mask breast.doubt pectoral.mask pectoral.doubt region.doubt")
    stored_mask = attrgetter("grid.mask_to_stored")(image)(attrgetter("region.mask")(steps))
    assert stored_mask.shape == (160, 112) and stored_mask[70, 40]
    assert import_name("mammoview:describe")(image, features="statistical", at=(40, 70))
    with pytest.raises(import_name("mammoview:MammoviewError")):
        import_name("mammoview:open_film")("cases.csv")


def test_selectors_run_as_documented():
    labels, patients = np.arange(20) % 2, np.arange(20)
    values = np.random.default_rng(0).normal(size=(20, 4))
    values[:, 2] += 10 * labels
    select = import_name("mammoview.selection.methods:select")
    selection = select("sfs", values, labels, patients, parameters={"count": 1})
    assert_has_attributes(selection, "columns note")
    selector = import_name("mammoview.selection.sfs:ForwardSelection")(count=1)
    reduced = selector.fit(values, labels, patients=patients).transform(values)
    np.testing.assert_array_equal(reduced, values[:, [2]])
