"""Tests of session logic without a window: undo, stale results and match grouping."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mammoview.json_store import from_builtins, to_builtins
from mammoview.session import error_log, formatting
from mammoview.session.annotation_store.image_edits import ImageEdits, LateralityAndView, UndoHistory
from mammoview.session.annotation_store.schema import AnnotationsDocument, decode_edits, encode_edits
from mammoview.session.preferences import Preferences
from mammoview.session.search.match_grouping import GalleryOptions, group_matches
from mammoview.session.session import Session
from mammoview.values.annotations import Annotation, AnnotationKind
from mammoview.values.cases import Case, Diagnosis, Lesion
from mammoview.values.geometry import Grid, Orientation
from mammoview.values.search import DIAGNOSIS_GROUPS, Match, Options, Score, SearchResult
from mammoview.values.segmentation import SegmentationSettings


def create_edits(**settings):
    return ImageEdits(SegmentationSettings(**settings))


@given(st.lists(st.lists(st.integers(0, 255), min_size=1, max_size=4), max_size=6))
def test_drag_is_single_undo_step(drags):
    history, expected = UndoHistory(ImageEdits()), [ImageEdits()]
    for drag_index, drag in enumerate(drags):
        for value in drag:
            history.push_state(create_edits(breast_threshold=value, radius=drag_index), dragging=True)
        history.push_state(history.current)
        expected.append(create_edits(breast_threshold=drag[-1], radius=drag_index))
    for offset, states in ((-1, expected[::-1]), (1, expected)):
        for expected_edits in states:
            assert history.current == expected_edits
            history.move_by(offset)
    assert not history.can_redo


def test_edit_after_undo_clears_redo_states():
    history = UndoHistory(ImageEdits())
    history.push_state(create_edits(radius=1))
    history.move_by(-1)
    history.push_state(create_edits(radius=2))
    assert not history.can_redo
    history.move_by(-1)
    assert history.current == ImageEdits()


def test_revert_settings_preserves_later_annotations():
    history, rulers = UndoHistory(ImageEdits()), (Annotation(AnnotationKind.RULER, ((0, 0), (9, 9))),)
    history.push_state(create_edits(seed=(-1, -1)))
    history.push_state(replace(history.current, annotations=rulers))
    history.revert_settings(SegmentationSettings())
    assert history.current == ImageEdits(annotations=rulers)
    history.move_by(-1)
    assert history.current == ImageEdits() and not history.can_undo


coordinates = st.floats(-1e4, 1e4)
points = st.tuples(coordinates, coordinates)


@given(points, points, st.text(), st.none() | st.lists(points, max_size=3).map(tuple), st.booleans())
def test_edits_round_trip_through_json(start, end, text, edge, transpose):
    region = Annotation(
        AnnotationKind.REGION, (start, end), text, Lesion(finding_id="a", category=text), frame=3
    )
    grid = Grid((40, 30), (20, 15), Orientation(transpose))
    edits = ImageEdits(
        SegmentationSettings(pectoral_edge=edge, seed=start),
        (region,),
        end,
        LateralityAndView("L", text),
        0.1,
        grid,
    )
    content = json.loads(json.dumps(to_builtins(encode_edits(edits))))
    assert decode_edits(from_builtins(content, AnnotationsDocument)) == edits


class ManualWorkerPool:
    """A worker pool that runs queued work in order, only within `run_until`."""

    def __init__(self):
        self.queue = []

    def submit_work(self, work, on_finished):
        self.queue.append(lambda: (work(), on_finished()))

    def call_later(self, callback):
        self.queue.append(lambda: callback())

    def run_until(self, condition):
        while not condition():
            self.queue.pop(0)()


class NullPreferences(Preferences):
    """Preferences that store nothing."""

    def get_value(self, name, default=None):
        return default

    def set_value(self, name, value):
        pass


@pytest.mark.parametrize(
    "change",
    [
        lambda session: session.worklist.close_images(),
        lambda session: session.search.set_options(k=3),
        lambda session: session.search.update_settings(pectoral_edge=()),
        lambda session: session.search.restart_search(),
    ],
)
def test_stale_search_result_is_discarded(change, demo_library, tmp_path):
    worker_pool, emitted_galleries = ManualWorkerPool(), []
    session = Session(worker_pool, NullPreferences(tmp_path), lambda mammogram: None)
    session.search.gallery_changed.connect(lambda: emitted_galleries.append(session.gallery))
    session.open_initial_inputs(library_path=demo_library, demo=True)
    worker_pool.run_until(lambda: session.jobs.is_busy("lookup"))
    pending_jobs = list(worker_pool.queue)
    change(session)
    worker_pool.run_until(lambda: not any(job in pending_jobs for job in worker_pool.queue))
    assert not any(emitted_galleries)
    if session.active_image:
        worker_pool.run_until(lambda: session.gallery)
        assert session.gallery.request.options == session.search.options
        assert session.gallery.request.segmentation.settings == session.active_image.settings


def create_result(distances, options=None):
    """Return a result with matches at `distances`, by pathology. Distances above 5 are far."""
    groups = {
        pathology: tuple(
            Match(
                Case(f"{distance}", "", "", "", Diagnosis()),
                None,
                None,
                pathology,
                {},
                distance,
                "far" if distance > 5 else "close",
                0,
            )
            for distance in sorted(distances.get(pathology, ()))
        )
        for pathology in DIAGNOSIS_GROUPS
    }
    matches = sorted(
        (match for group in groups.values() for match in group), key=lambda match: match.distance
    )
    return SearchResult(options or Options(), None, tuple(matches), groups)


@given(st.dictionaries(st.sampled_from(DIAGNOSIS_GROUPS), st.sets(st.integers(0, 12), max_size=4)))
def test_nearest_match_of_each_pathology_leads_at_any_distance(distances):
    grouped = group_matches(create_result(distances), GalleryOptions(), DIAGNOSIS_GROUPS)
    nearest = {pathology: min(values) for pathology, values in distances.items() if values}
    leading_matches = grouped.matches[: len(nearest)]
    assert {match.pathology: match.distance for match in leading_matches} == nearest
    assert [match.distance for match in leading_matches] == sorted(nearest.values())
    assert all(match.closeness != "far" for match in grouped.matches[len(nearest) :])
    assert len(grouped.matches) + grouped.far_match_count == sum(map(len, distances.values()))


def test_notes_distinguish_missing_from_filtered_pathologies():
    result = create_result({"malignant": [1], None: [2]}, Options(findings=frozenset(["mass"])))
    grouped = group_matches(result, GalleryOptions(), ("malignant", "normal"))
    assert [group.title for group in grouped.groups] == ["Malignant", "Unknown"]
    assert grouped.notes == (
        "Missing: this library has no benign case of another patient.",
        "Your filter leaves out every normal case.",
    )
    hidden = group_matches(result, GalleryOptions(hide_diagnoses=True), ("malignant", "normal"))
    assert [group.title for group in hidden.groups] == [""] and not hidden.notes


def test_auc_summary_reports_insufficient_cases():
    good = Score(0.93, 0.9, 0.96, 0.5, 99)
    assert "too few cases" in formatting.format_auc_summary(None, None)
    assert formatting.format_auc_summary(good, None).endswith(
        "very well. Too few cases to judge malignant from benign."
    )


def test_error_log_has_traceback_without_patient_details(tmp_path):
    name = "Adler"
    try:
        try:
            (tmp_path / name / "scan.dcm").read_bytes()
        except OSError as cause:
            raise ValueError(f"{name}^Anna") from cause
    except ValueError as error:
        error_log.log_error(error, tmp_path / "errors.log")
    log = (tmp_path / "errors.log").read_text()
    assert all(
        fragment in log
        for fragment in ("ValueError", "Caused by FileNotFoundError", "session/test_session.py:")
    )
    assert name not in log
