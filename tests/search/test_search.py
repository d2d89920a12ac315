"""Similar-case search on synthetic images, through the API and the commands."""

import csv
import io
import json
import shutil
from dataclasses import astuple, replace
from functools import partial

import numpy as np
import pytest
from PIL import Image

import mammoview
from mammoview import Library, Options, query
from mammoview.cli import main
from mammoview.descriptors.extractors import get_extractor
from mammoview.errors import CancelledError, ImageError, WeightsError
from mammoview.evaluation import cross_validation
from mammoview.features import feature_sets
from mammoview.images.readers import mammogram_from_pixels
from mammoview.images.working_image import to_working_image
from mammoview.library import editing
from mammoview.library.build import build_from_entries
from mammoview.search import row_cache
from mammoview.search.folds import FOLD_COUNT, NO_HELD_OUT_FOLDS
from mammoview.sources import synthetic
from mammoview.store import LibrarySnapshot
from mammoview.values.cases import Diagnosis, Lesion
from mammoview.values.image import ImageHeader
from mammoview.values.search import SeedRoi
from tests.store.libraries import apply_labels

SEARCH_PROGRESS_LABEL = "Looking for similar cases"


@pytest.fixture(scope="module")
def library(demo_library, tmp_path_factory):
    return Library.open(shutil.copytree(demo_library, tmp_path_factory.mktemp("lookup") / "demo"))


@pytest.fixture
def library_copy(demo_library, tmp_path):
    return shutil.copytree(demo_library, tmp_path / "copy")


@pytest.fixture(scope="module")
def mass():
    return synthetic.generate_image(300, finding="circumscribed")


@pytest.fixture(scope="module")
def mass_file(mass, tmp_path_factory):
    path = tmp_path_factory.mktemp("query") / "mass.png"
    Image.fromarray(mass.mammogram.pixels).save(path)
    return path


@pytest.fixture
def no_weights(monkeypatch, tmp_path):
    monkeypatch.setenv("MAMMOVIEW_WEIGHTS", str(tmp_path / "empty"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


def build_working_image(pixels, **header_fields):
    return to_working_image(
        mammogram_from_pixels(np.ascontiguousarray(pixels), ImageHeader("query", **header_fields))
    )


def get_match_names(answer):
    return [match.case.name for match in answer.matches]


def test_query_detects_mass_and_retrieves_lesions(library, mass, mass_file):
    answer = query(library, mass_file)
    first = answer.suggestions[0]
    assert len(answer.suggestions) == 3 and mass.lesion[round(first.y), round(first.x)]
    assert len(set(get_match_names(answer))) == 15
    assert [match.distance for match in answer.matches] == sorted(match.distance for match in answer.matches)
    assert answer.matches[0].pathology != "normal"


def test_top_candidate_is_the_query_region(library, mass_file):
    answer = query(library, mass_file)
    assert answer.region == answer.suggestions[0]
    assert query(library, mass_file, at=astuple(answer.region)).matches == answer.matches


def test_roi_radius_does_not_affect_matches(library, mass, mass_file):
    circle = mass.diagnosis.lesions[0].circle
    tight, loose = (query(library, mass_file, at=(circle.x, circle.y, radius)) for radius in (15, 80))
    assert tight.matches == loose.matches


def test_groups_nearest_matches_by_diagnosis(library, mass_file):
    all_matches = query(library, mass_file, options=Options(k=24)).matches
    groups = query(library, mass_file, options=Options(k=2)).by_diagnosis
    assert groups.pop(None) == ()
    for diagnosis, group_matches in groups.items():
        assert (
            list(group_matches) == [match for match in all_matches if match.pathology == diagnosis][:2] != []
        )


def test_combined_libraries_match_single_library(library, mass_file, tmp_path):
    halves = [shutil.copytree(library.path, tmp_path / name) for name in "ab"]
    # Each copy lacks some cases; both contain the first four.
    editing.remove_cases(halves[0], [case.digest for case in library.cases[4:14]])
    editing.remove_cases(halves[1], [case.digest for case in library.cases[14:]])
    both, expected = [Library.open(half) for half in halves], query(library, mass_file)
    answer = query(both, mass_file)
    assert [(m.case.digest, m.distance, m.closeness) for m in answer.matches] == [
        (m.case.digest, m.distance, m.closeness) for m in expected.matches
    ]
    assert {match.library for match in answer.matches} == set(halves)
    assert (
        len(set(get_match_names(query(both, mass_file, options=Options(features="statistical", k=30))))) == 24
    )


def test_deduplicates_finding_across_views(library, mass_file):
    store = LibrarySnapshot.open(library.path)
    linked_digests = [case.digest for case in store.cases if case.diagnosis.lesions][:2]

    def link_finding(case):
        lesions = tuple(replace(lesion, finding_id="1") for lesion in case.diagnosis.lesions)
        return replace(case, exam="exam", diagnosis=replace(case.diagnosis, lesions=lesions))

    apply_labels(store, lambda case: link_finding(case) if case.digest in linked_digests else case)
    digests = [match.case.digest for match in query(Library(store), mass_file, options=Options(k=24)).matches]
    assert len(digests) == 23 and len(set(digests) & set(linked_digests)) == 1


def test_terms_and_free_text_filter_the_gallery(library_copy, mass_file):
    first, second, *_ = (case for case in Library.open(library_copy).cases if case.diagnosis.lesions)
    for case, category, margin in ((first, "4a", "obscured, spiculated"), (second, "5", "spiculated")):
        lesion = replace(case.diagnosis.lesions[0], category=category, mass_margin=margin, histology="IDC")
        editing.update_labels(
            library_copy, case.digest, replace(case.diagnosis, lesions=(lesion,), note=f"Grade {category}")
        )

    def query_names(*terms, text=""):
        options = Options(terms=frozenset(terms), text=text)
        return set(get_match_names(query(Library.open(library_copy), mass_file, options=options)))

    assert query_names(("histology", "idc"), ("mass_margin", "spiculated")) == {first.name, second.name}
    assert query_names(("category", "4"), ("mass_margin", "spiculated")) == {first.name}
    assert query_names(text="GRADE 4a idc") == {first.name}


def test_lesion_match_uses_annotated_circle(library, mass_file):
    matches = query(library, mass_file, options=Options(k=24)).matches
    assert {match.pathology for match in matches} == {"normal", "benign", "malignant"}
    for match in matches:
        diagnosis = match.case.diagnosis
        annotated = [(lesion.circle, lesion.finding, lesion.pathology) for lesion in diagnosis.lesions]
        assert (match.circle, match.finding, match.pathology) in annotated or diagnosis.normal


@pytest.mark.parametrize("options", [Options(), Options(whole=True), Options(features="region")])
def test_matches_are_invariant_to_flip_padding_and_labels(library, mass, options):
    pixels = mass.mammogram.pixels
    expected = query(library, build_working_image(pixels), options=options)
    for same in (pixels[:, ::-1], np.pad(pixels, ((0, 0), (131, 57)))):
        answer = query(library, build_working_image(same), options=options)
        assert get_match_names(answer)[:3] == get_match_names(expected)[:3]
        assert answer.matches[0].distance == pytest.approx(expected.matches[0].distance, rel=0.05)
    unlabelled = synthetic.generate_image(300, finding="circumscribed", labels=False).mammogram.pixels
    assert (
        get_match_names(query(library, build_working_image(unlabelled), options=options))[0]
        == get_match_names(expected)[0]
    )


@pytest.mark.parametrize("suffix, factor", [(".png", np.uint8(1)), (".tif", np.uint16(257))])
def test_excludes_patient_of_renamed_copy(library, tmp_path, suffix, factor):
    original = synthetic.build_demo_entries()[0].read_image()
    Image.fromarray(original.pixels * factor).save(tmp_path / f"unknown{suffix}")
    find = partial(query, library, tmp_path / f"unknown{suffix}")
    patient_id = original.header.patient_id
    for whole in (False, True):
        patients = [match.case.patient for match in find(options=Options(k=24, whole=whole)).matches]
        assert len(patients) == 22 and patient_id not in patients
    assert find(options=Options(whole=True, exclude_own_patient=False)).matches[0].case.patient == patient_id


def test_excludes_patient_by_header_id(library, mass):
    patient_id = library.cases[0].patient
    answer = query(
        library, build_working_image(mass.mammogram.pixels, patient_id=patient_id), options=Options(k=24)
    )
    assert len(answer.matches) == 22 and patient_id not in {match.case.patient for match in answer.matches}


def test_added_image_joins_existing_patient(library_copy, mass, mass_file):
    patient_id = Library.open(library_copy).cases[0].patient
    image = build_working_image(mass.mammogram.pixels, patient_id=patient_id)
    editing.add_image(library_copy, image, mammoview.segment(image).anatomy, mass.diagnosis)
    extended = Library.open(library_copy)
    assert extended.cases[-1].patient != patient_id and len(set(extended.patients.patient_indices)) == 12
    matches = query(extended, mass_file, options=Options(k=25, whole=True)).matches
    assert len(matches) == 22 and patient_id not in {match.case.patient for match in matches}


def relabel_malignant_case(library, path):
    """Relabel a malignant case as benign in the library at `path`, and return its image."""
    entry = next(item for item in synthetic.build_demo_entries() if item.diagnosis.pathology == "malignant")
    case = next(case for case in library.cases if case.name == entry.name)
    lesions = tuple(replace(item, pathology="benign", finding="other") for item in case.diagnosis.lesions)
    editing.update_labels(path, case.digest, replace(case.diagnosis, lesions=lesions, density="D"))
    return to_working_image(entry.read_image())


def query_distances(path, image, **options):
    matches = query(Library.open(path), image, options=Options(k=24, **options)).matches
    return [(match.case.name, match.distance) for match in matches]


@pytest.mark.parametrize("whole", [False, True])
def test_label_change_preserves_distances(library, library_copy, mass_file, whole):
    relabel_malignant_case(library, library_copy)
    assert query_distances(library_copy, mass_file, whole=whole) == query_distances(
        library.path, mass_file, whole=whole
    )


def test_selection_excludes_query_patient(library, library_copy):
    image, options = (
        relabel_malignant_case(library, library_copy),
        {"features": "region", "label": "pathology"},
    )
    assert query_distances(library_copy, image, **options) == query_distances(library.path, image, **options)
    options["exclude_own_patient"] = False
    assert query_distances(library_copy, image, **options) != query_distances(library.path, image, **options)


def test_training_mask_excludes_query_patient_folds(library):
    folds, patients = library.folds, library.patients.patient_indices
    assert folds.get_training_mask(NO_HELD_OUT_FOLDS).all() and len(set(folds.fold_indices)) == FOLD_COUNT
    query_cases = np.flatnonzero(np.isin(folds.fold_indices, (1, 3)))
    for cases in (query_cases[:1], query_cases):
        assert not set(patients[cases]) & set(
            patients[folds.get_training_mask(folds.get_folds_containing(cases))]
        )


def test_evaluation_ranking_matches_query_ranking(library):
    results = cross_validation.run_image_queries(
        library, library.build_search_spec(library.resolve_options(Options()))
    )
    folds, entries = (
        library.folds.fold_indices,
        {entry.name: entry for entry in synthetic.build_demo_entries()},
    )
    fold_of = {case.name: fold for case, fold in zip(library.cases, folds, strict=True)}
    for row in (0, 7, 15):
        case = results.queries.cases[row]
        scored = [library.cases[i].name for i in results.searched_rows.cases[results.matches[row]]]
        seen = query(
            library, to_working_image(entries[library.cases[case].name].read_image()), options=Options(k=24)
        )
        assert scored == [name for name in get_match_names(seen) if fold_of[name] != folds[case]]


def test_training_patients_are_indexed_but_not_scored(library, monkeypatch):
    patient_id = library.cases[0].patient
    monkeypatch.setattr(type(library.model), "training_patients", [patient_id])
    search, rois = (
        library.build_search_spec(library.resolve_options(Options())),
        {0: [SeedRoi((200, 500), 20)], 5: [SeedRoi((200, 500), 20)]},
    )
    for results in (
        cross_validation.run_lesion_queries(library, search),
        cross_validation.run_lesion_queries(library, search, rois),
    ):
        query_patients, searched = (
            {library.cases[i].patient for i in rows.cases}
            for rows in (results.queries, results.searched_rows)
        )
        assert patient_id not in query_patients and patient_id in searched


def test_filters_narrow_the_gallery(library, mass_file):
    options = Options(pathologies=frozenset({"malignant"}), densities=frozenset({"fatty", "dense"}))
    matches = query(library, mass_file, options=options).matches
    expected = [
        case
        for case in library.cases
        if case.diagnosis.pathology == "malignant" and case.diagnosis.density != "glandular"
    ]
    assert expected and {match.case.name for match in matches} == {case.name for case in expected}


def test_rejects_for_processing_image(library, mass):
    with pytest.raises(ImageError, match="raw"):
        query(library, build_working_image(mass.mammogram.pixels, is_for_processing=True))


def remove_circles(diagnosis):
    return replace(diagnosis, lesions=tuple(replace(lesion, circle=None) for lesion in diagnosis.lesions))


@pytest.mark.parametrize(
    "include, count, relabel, pathologies",
    [
        (lambda diagnosis: not diagnosis.normal, 1, None, {"benign", "malignant"}),
        (lambda diagnosis: diagnosis.normal, 3, None, {"normal"}),
        (lambda diagnosis: not diagnosis.normal, 3, None, {"benign", "malignant"}),
        (lambda diagnosis: not diagnosis.normal, 3, remove_circles, {None}),
        (lambda _: True, 2, lambda _: Diagnosis(), {None}),
    ],
    ids=["one image", "only normal", "no normal", "no circles", "no labels"],
)
def test_sparse_library_returns_matches(
    model, tmp_path, mass, mass_file, include, count, relabel, pathologies
):
    entries = [entry for entry in synthetic.build_demo_entries() if include(entry.diagnosis)][:count]
    build_from_entries(
        tmp_path / "poor", [replace(item, diagnosis=(relabel or replace)(item.diagnosis)) for item in entries]
    )
    sparse_library = Library.open(tmp_path / "poor")
    answer = query(sparse_library, mass_file)
    assert len(answer.matches) == count and {match.pathology for match in answer.matches} <= pathologies
    assert all(0.1 < match.distance < np.inf for match in answer.matches)
    assert mass.lesion[round(answer.suggestions[0].y), round(answer.suggestions[0].x)]
    for options in (Options(whole=True), Options(features="region")):
        assert len(query(sparse_library, mass_file, options=options).matches) == count


@pytest.mark.slow
def test_single_patient_library_has_no_matches_or_scores(tmp_path, no_weights, capsys):
    pair = synthetic.build_demo_entries()[:2]
    diagnoses = Diagnosis(normal=True), Diagnosis((Lesion(pathology="benign"),))
    build_from_entries(
        tmp_path / "single",
        [replace(entry, diagnosis=labels) for entry, labels in zip(pair, diagnoses, strict=True)],
    )
    Image.fromarray(pair[0].read_image().pixels).save(tmp_path / "query.png")
    assert (
        main(
            [
                "query",
                str(tmp_path / "query.png"),
                "--library",
                str(tmp_path / "single"),
                "--features",
                "region",
            ]
        )
        == 0
    )
    assert "no other patient's case" in capsys.readouterr().out
    assert main(["evaluate", "--library", str(tmp_path / "single"), "--features", "region"]) == 1
    assert "nothing to score" in capsys.readouterr().err


def test_without_weights_only_explicitly_chosen_features_give_matches(
    library_copy, mass_file, no_weights, capsys
):
    command = ["query", str(mass_file), "--library", str(library_copy), "--json"]
    for arguments in (command, ["evaluate", "--library", str(library_copy)]):
        assert main(arguments) == 1
        output = capsys.readouterr()
        assert not output.out and "image model is missing" in output.err and "--weights" in output.err
    with pytest.raises(WeightsError, match="fetch_weights"):
        query(Library.open(library_copy), mass_file)
    assert main([*command, "--features", "region"]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert (answer["features"], len(answer["matches"])) == ("region", 15)


def test_normal_and_lesion_queries_are_circles_of_the_same_radii(library):
    search = library.build_search_spec(library.resolve_options(Options(features="statistical")))
    results = cross_validation.run_lesion_queries(library, search)
    labels, radii = results.get_class_labels("abnormal")[0], results.queries.circles[:, 2]
    normal_radii = set(radii[labels == "normal"].tolist())
    assert len(normal_radii) > 1 and normal_radii <= set(radii[labels == "abnormal"].tolist())


@pytest.mark.slow
def test_library_without_circles_is_searchable_without_weights(tmp_path, mass_file, no_weights):
    """The images have two classes but the ROIs have one, so selection applies only to whole images."""
    entry_by_patient = {
        entry.read_image().header.patient_id: entry for entry in synthetic.build_demo_entries()
    }
    entries = [
        replace(
            entry, diagnosis=Diagnosis(normal=True) if i % 2 else Diagnosis((Lesion(pathology="benign"),))
        )
        for i, entry in enumerate(list(entry_by_patient.values())[:8])
    ]
    build_from_entries(tmp_path / "unmarked", entries, jobs=1)
    sparse_library = Library.open(tmp_path / "unmarked")
    for whole, method in ((False, "none"), (True, "mrmr")):
        answer = query(sparse_library, mass_file, options=Options(whole=whole, features="region"))
        assert len(answer.matches) == 8 and answer.options.method == method


def test_reopened_library_reuses_features_and_selection(library, mass_file):
    options = Options(features="statistical", method="mrmr", parameters=(("count", 5),))
    expected, tasks = query(library, mass_file, options=options), set()
    repeated = query(
        Library.open(library.path), mass_file, options=options, progress=lambda task, *_: tasks.add(task)
    )
    assert repeated.matches == expected.matches and tasks == {"Finding candidates", SEARCH_PROGRESS_LABEL}


def test_new_feature_version_is_computed_from_stored_pixels(library, library_copy, mass_file, monkeypatch):
    options, tasks = Options(whole=True, features="statistical"), set()
    expected = query(Library.open(library_copy), mass_file, options=options)
    monkeypatch.setitem(
        feature_sets.FEATURE_SETS,
        "statistical",
        replace(feature_sets.FEATURE_SETS["statistical"], feature_version="newer"),
    )
    repeated = query(
        Library.open(library_copy), mass_file, options=options, progress=lambda task, *_: tasks.add(task)
    )
    assert "Describing images" in tasks and get_match_names(repeated) == get_match_names(expected)
    versions = [
        feature_version
        for name, feature_version in LibrarySnapshot.open(library_copy).list_table_versions()
        if name == "film-statistical"
    ]
    assert versions == ["newer"]


def test_read_only_library_computes_in_memory(library, library_copy, mass_file, monkeypatch):
    expected = query_distances(library.path, mass_file, features="fused:zernike")
    for method in ("write_table_rows", "write_fitted"):
        monkeypatch.setattr(LibrarySnapshot, method, lambda *arguments: False)
    assert query_distances(library_copy, mass_file, features="fused:zernike") == expected


def test_cancelled_computation_resumes(library_copy, mass_file):
    def cancel_after_ten(task, done, total):
        if done == 10:
            raise CancelledError

    options, totals = Options(whole=True, features="fused"), []
    with pytest.raises(CancelledError):
        query(Library.open(library_copy), mass_file, options=options, progress=cancel_after_ten)
    query(
        Library.open(library_copy), mass_file, options=options, progress=lambda *step: totals.append(step[2])
    )
    assert next(filter(None, totals)) == 14


def test_batched_row_progress_is_monotonic(library_copy, monkeypatch):
    monkeypatch.setattr(row_cache, "_MIN_CASES_TO_CACHE", 1)
    monkeypatch.setattr(row_cache, "_BATCH_SIZE", 10)
    for computed in library_copy.glob("table-*.h5"):
        computed.unlink()
    library, reports = Library.open(library_copy), []
    search = library.build_search_spec(library.resolve_options(Options(features="statistical", whole=True)))
    library.get_rows(search.comparison, lambda *report: reports.append(report))
    tasks, done, totals = zip(*reports, strict=True)
    assert len({*tasks}) == len({*totals}) == 1 and len(set(done)) > 20
    assert list(done) == sorted(done) and done[-1] == totals[0]


@pytest.mark.parametrize("min_cases_to_cache", [1, 1000], ids=["large", "small"])
def test_adding_or_removing_case_reuses_other_rows(library_copy, mass, monkeypatch, min_cases_to_cache):
    monkeypatch.setattr(row_cache, "_MIN_CASES_TO_CACHE", min_cases_to_cache)
    image, circle, tasks = build_working_image(mass.mammogram.pixels), mass.diagnosis.lesions[0].circle, set()

    def run_query():
        options = Options(exclude_own_patient=False)
        library = Library.open(library_copy)
        answer = query(
            library, image, at=astuple(circle), options=options, progress=lambda task, *_: tasks.add(task)
        )
        return [(match.case.digest, match.circle, match.distance) for match in answer.matches]

    before = run_query()
    editing.add_image(library_copy, image, mammoview.segment(image).anatomy, Diagnosis((Lesion(circle),)))
    assert run_query() == run_query() == [(image.digest, circle, pytest.approx(0, abs=0.05)), *before[:-1]]
    editing.remove_cases(library_copy, [image.digest, before[0][0]])
    assert run_query()[:-1] == before[1:] and tasks == {SEARCH_PROGRESS_LABEL}


def test_excludes_user_specified_patients(library, mass_file, tmp_path, capsys):
    first, second = library.cases[0].patient, library.cases[-1].patient
    (tmp_path / "rois.csv").write_text(f"file,patient\n{mass_file},{first}\n{mass_file},")
    arguments = ["--from", tmp_path / "rois.csv", "--patient", second, "--library", library.path, "-k", 24]
    assert main(["query", "--json", *map(str, arguments)]) == 0
    answers = map(json.loads, capsys.readouterr().out.splitlines())
    both_excluded, second_excluded = ({match["patient"] for match in answer["matches"]} for answer in answers)
    assert second_excluded - both_excluded == {first} and second not in second_excluded


def test_evaluate_reports_invalid_regions(library, tmp_path, capsys):
    valid_name, invalid_name = (case.name for case in library.cases[:2])
    rows = [
        "film,x,y",
        f"{valid_name},200,500",
        "absent,200,500",
        f"{invalid_name},5000,500",
        f"{invalid_name},,",
    ]
    (tmp_path / "regions.csv").write_text("\n".join(rows))
    assert main(["evaluate", "--library", str(library.path), "--regions", str(tmp_path / "regions.csv")]) == 0
    stderr = capsys.readouterr().err
    assert "Row 2" not in stderr
    for row, cause in ((3, "no image has that name"), (4, "outside the image"), (5, "needs x and y")):
        assert any(f"Row {row}" in line and cause in line for line in stderr.splitlines())


def test_batch_query_keeps_order_and_continues_after_errors(library, mass, mass_file, tmp_path, capsys):
    lesion_circle = mass.diagnosis.lesions[0].circle
    (tmp_path / "broken.png").write_bytes(mass_file.read_bytes()[:500])
    rows = [
        f"{mass_file},{lesion_circle.x:.0f},{lesion_circle.y:.0f},30",
        "broken.png,,,",
        f"{mass_file},1000,5,",
        f"{mass_file},,,",
    ]
    (tmp_path / "rois.csv").write_text("\n".join(["file,x,y,radius", *rows]))
    status = main(
        ["query", "--from", str(tmp_path / "rois.csv"), "--library", str(library.path), "--json", "-k", "4"]
    )
    output = capsys.readouterr()
    circle, automatic = map(json.loads, output.out.splitlines())
    assert status == 1 and "broken.png" in output.err and "not on the breast" in output.err
    assert circle["region"] == {"x": round(lesion_circle.x), "y": round(lesion_circle.y), "radius": 30}
    assert len(automatic["suggestions"]) == 3 and len(automatic["matches"]) == 4
    assert list(automatic["by_diagnosis"]) == ["malignant", "benign", "normal"]
    assert any("assumed" in warning for warning in automatic["doubts"])
    assert {
        "library",
        "region",
        "case",
        "patient",
        "distance",
        "finding",
        "pathology",
        "density",
    } <= automatic["matches"][0].keys()


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["--features", "colour"], "no feature set 'colour'"),
        (["-k", "0"], "at least 1"),
        (["--method", "mrmr", "--set", "size=3"], "no parameter 'size'"),
        (["--whole", "--at", "200,500"], "not both"),
    ],
)
def test_query_reports_invalid_option(library, mass_file, capsys, arguments, cause):
    assert main(["query", str(mass_file), "--library", str(library.path), *arguments]) == 1
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    "arguments, count",
    [
        ([], 122),
        (["--preset", "paper"], 122),
        (["--features", "fused"], 524),
        (["--features", "learned"], len(get_extractor("learned").get_columns(whole=False).names)),
    ],
)
def test_features_prints_named_columns(model, mass_file, capsys, arguments, count):
    assert main(["features", str(mass_file), *arguments]) == 0
    header, row = csv.reader(io.StringIO(capsys.readouterr().out))
    assert len(set(header)) == len(row) == count + 1 and np.isfinite(np.array(row[1:], float)).all()


def test_features_rejects_whole_with_location(mass_file, tmp_path, capsys):
    assert main(["features", str(mass_file), "--whole", "--at", "200,500"]) == 1
    assert "not both" in capsys.readouterr().err
    (tmp_path / "rois.csv").write_text(f"file,x,y\n{mass_file},1000,5")
    assert main(["features", "--from", str(tmp_path / "rois.csv"), "--whole"]) == 0


def test_evaluate_warns_about_unused_regions(library, tmp_path, capsys):
    (tmp_path / "regions.csv").write_text(f"film,x,y\n{library.cases[0].name},200,500")
    arguments = ["evaluate", "--library", str(library.path), "--regions", str(tmp_path / "regions.csv")]
    assert main([*arguments, "--whole"]) == 0
    assert "--regions is not used" in capsys.readouterr().err
