"""Measure the duration and the longest GUI stall of every menu command, in the real window.

A four-view study of 14 MP is open, with its prior and its gallery. Each command runs twice, so the first time
includes lazy loading. Dialogs are confirmed where possible, else dismissed.
"""

import shutil
import time
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
from PySide6.QtWidgets import QDialog, QFileDialog

from benchmarks.full_size_images import resize_to_detector, write_full_size_dicom
from benchmarks.scale import generate_feature_tables
from mammoview.gui.menus import COMMANDS
from mammoview.library.build import build_from_entries
from mammoview.pacs import cache, servers
from mammoview.session.teaching.case_sampling import CaseCriteria
from mammoview.sources import source_readers, synthetic
from mammoview.values.annotations import AnnotationKind
from mammoview.values.presets import DEFAULT_PRESET
from mammoview.values.search import Options
from tests.gui.driver import (
    measure_longest_stall,
    process_events_for,
    show_window,
    wait_for_gallery,
    wait_until,
    wait_until_idle,
)
from tests.images import dicom_files
from tests.pacs.servers import StrictPacs
from tests.store.generated_libraries import generate_library

SKIPPED_COMMANDS = {
    "download cbis",
    "fetch weights",
    "weights",
    "mias archive",
    "downloaded directory",
    "quit",
}
"""Commands that are dominated by the network or a build, or that quit."""
LIBRARY_WIDE_COMMANDS = (
    *("browse", "practise", "add case", "edit case", "remove case", "review", "open library"),
    *("next match", "candidate 2", "again"),
)
LARGE_LIBRARY_IMAGE_COUNT = 30_000
VIEWS = ("RCC", "LCC", "RMLO", "LMLO")
BACKGROUND_JOB_KEYS = {"ahead", "score", "case warnings"}
"""Jobs that the user does not wait for."""


def measure_tables(data, temp_directory):
    """Yield (header, rows) for all commands, then for the library-wide commands on a large library."""
    library, large_library = temp_directory / "library", temp_directory / "large"
    build_from_entries(
        library,
        source_readers.read_source_entries(data / "all-mias.tar.gz")
        if data
        else synthetic.build_demo_entries(),
    )
    generate_library(large_library, LARGE_LIBRARY_IMAGE_COUNT, generate_feature_tables)
    header = "ms, first", "ms, again", "Longest stall, ms"
    yield (
        ("Command", *header),
        time_commands(temp_directory, library, [name for name in COMMANDS if name not in SKIPPED_COMMANDS]),
    )
    yield (
        (f"With {LARGE_LIBRARY_IMAGE_COUNT:,} images", *header),
        time_commands(temp_directory, large_library, LIBRARY_WIDE_COMMANDS),
    )


def time_commands(temp_directory, library, names):
    """Yield the name, first time, second time and longest stall of each command, in ms."""
    with ExitStack() as stack:
        home = temp_directory / f"reader of {library.name}"
        stack.enter_context(patch.object(servers, "user_config_path", lambda *_, **__: home / "config"))
        stack.enter_context(patch.object(cache, "user_cache_path", lambda *_, **__: home / "cache"))
        pacs_server = StrictPacs()
        stack.callback(pacs_server.stop)
        servers.save_server(pacs_server.server(name="PACS"))
        runner = CommandRunner(stack.enter_context(show_window(home, (1920, 1080))), temp_directory, library)
        for name in names:
            (first_time, stall), (second_time, later_stall) = (
                runner.time_command(name),
                runner.time_command(name),
            )
            yield (
                name,
                *(f"{seconds * 1000:.0f}" for seconds in (first_time, second_time, max(stall, later_stall))),
            )


class CommandRunner:
    """Runs menu commands in a window, each from the same initial state."""

    def __init__(self, window, temp_directory, library):
        self.window, self.session, self.temp_directory, self.library = (
            window,
            window.session,
            temp_directory,
            library,
        )
        self.studies, self.stack, self.table = _ensure_inputs(temp_directory)
        self.session.open_initial_inputs([self.studies], library_path=library)
        wait_for_gallery(window)
        wait_until_idle(window)
        self._initial_state, self._is_large = (
            self._get_state(),
            len(self.session.library.cases) >= LARGE_LIBRARY_IMAGE_COUNT,
        )

    def time_command(self, name):
        """Trigger a command and return its duration and its longest stall, in seconds."""
        self._restore_state()
        self._enable_command(name)
        wait_until_idle(self.window)
        self.window.menus.update_actions()
        action, durations = self.window.menus.actions[name], []
        assert action.isEnabled(), f"{name} is disabled"

        def run_command():
            started = time.perf_counter()
            action.trigger()
            self._wait_for_jobs()
            while dialogs := [dialog for dialog in self.window.findChildren(QDialog) if dialog.isVisible()]:
                # The large library's images are too small to practise on.
                accept_button = (
                    None
                    if name == "practise" and self._is_large
                    else getattr(dialogs[-1], "accept_button", None)
                )
                accept_button.click() if accept_button and accept_button.isEnabled() else dialogs[-1].reject()
                self._wait_for_jobs()
            durations.append(time.perf_counter() - started)

        with self._patch_file_dialogs(name):
            stall = measure_longest_stall(self.window, run_command)
        assert not self.window.error_banner.text, f"{name}: {self.window.error_banner.text}"
        return durations[0], stall

    def _wait_for_jobs(self):
        jobs = self.session.jobs

        def is_idle():
            process_events_for(2)
            return not jobs.is_busy_except(*BACKGROUND_JOB_KEYS)

        wait_until(lambda: is_idle() and is_idle(), 600)

    def _get_state(self):
        worklist = self.session.worklist
        files = [analysis.mammogram.header.path for analysis in worklist.open_images]
        return files, worklist.hanging, len(worklist.studies), self.session.library_manager.paths

    def _restore_state(self):
        session = self.session
        session.teaching.close_round()
        session.match_browser.close_match()
        self.window.viewer.set_tool("look")
        if self._get_state() != self._initial_state:
            session.library_manager.select_libraries([self.library])
            session.worklist.close_images()
            session.worklist.set_hanging("four")
            session.worklist.open_paths([self.studies])
            wait_until_idle(self.window)
        if session.search.preset != DEFAULT_PRESET or session.search.options != Options():
            session.search.set_preset(DEFAULT_PRESET)
            session.search.set_options(**vars(Options()))
        wait_until_idle(self.window)

    def _enable_command(self, name):
        """Put the session in a state in which the command is enabled."""
        session, window = self.session, self.window
        if name in (
            "undo",
            "redo",
            "next annotation",
            "edit annotation",
            "delete annotation",
            "calibrate",
            "uncalibrate",
        ):
            session.annotation_editor.add_annotation(AnnotationKind.RULER, ((500, 1000), (500, 1500)))
            if name == "redo":
                session.worklist.step_history(-1)
            if name == "uncalibrate":
                session.annotation_editor.calibrate_spacing(36)
        elif name in ("close match", "other breast", "edit case", "remove case"):
            session.match_browser.step_match(1)
        elif name in ("other view", "case panel", "save outlines"):
            self._open_two_view_case(name)
        elif name in ("commit", "finish round"):
            session.teaching.start_round(CaseCriteria(case_count=3))
            wait_until_idle(window)
            session.teaching.set_reported_normal(True)
            session.teaching.set_category("1")
        elif name in ("next frame", "previous frame"):
            if session.active_image.mammogram.header.frame_count == 1:
                session.worklist.open_paths([self.stack])
        elif name == "previous study":
            session.worklist.step_study(1)
        elif name == "last study":
            session.worklist.close_images()
        elif name == "effects":
            session.search.set_options(features="region", method="graph")
        elif name == "add case":
            session.preferences.set_value("libraries", [])

    def _open_two_view_case(self, name):
        """Open a case of a library built from the table, since mini-MIAS has only one view of a breast."""
        session, library_path = self.session, self.temp_directory / "two views"
        if not library_path.exists():
            build_from_entries(library_path, source_readers.read_source_entries(self.table))
        session.library_manager.select_libraries([library_path])
        wait_until_idle(self.window)
        if name == "other view":
            session.match_browser.set_far_matches_visible(True)
            session.match_browser.step_match(1)
        else:
            self.window.case_controller.open_case(session.library.cases[0])
            wait_until_idle(self.window)
            session.search.update_settings(pectoral_edge=())

    def _patch_file_dialogs(self, name):
        output_directory = self.temp_directory / "out"
        output_directory.mkdir(exist_ok=True)
        directory = {"open directory": self.studies, "open library": self.library}.get(name, output_directory)
        save_path = output_directory / f"export.{'png' if name == 'save view' else name}"
        open_path = sorted(self.studies.iterdir())[-1]
        if name in ("open", "open directory"):
            self.session.worklist.close_images()
        if name in ("add case", "table"):
            shutil.rmtree(self.session.library_manager.personal_library_path, ignore_errors=True)
        return patch.multiple(
            QFileDialog,
            getExistingDirectory=lambda *_: str(directory),
            getOpenFileNames=lambda *_: ([str(open_path)], ""),
            getOpenFileName=lambda *_: (str(self.table), ""),
            getSaveFileName=lambda *_: (str(save_path), ""),
        )


def _ensure_inputs(temp_directory):
    """Write, if missing, a directory of studies, a multi-frame image and a case table; return their paths."""
    studies, stack, table = (
        temp_directory / "studies",
        temp_directory / "stack.dcm",
        temp_directory / "exam" / "cases.csv",
    )
    if studies.exists():
        return studies, stack, table
    for seed, directory, patient, date, views in (
        (600, studies, "A", "20240131", (*VIEWS, *VIEWS)),
        (610, studies, "A", "20220105", VIEWS),
        (620, studies, "B", "20230601", VIEWS),
        (630, table.parent, "C", "20230601", VIEWS),
    ):
        directory.mkdir(exist_ok=True)
        study = {"PatientID": patient, "StudyDate": date, "StudyInstanceUID": f"1.2.{seed}"}
        for image_seed, view in enumerate(views, seed):
            image = synthetic.generate_image(image_seed, side=view[0], view=view[1:], finding="spiculated")
            attributes = {"ImageLaterality": view[0], "ViewPosition": view[1:], **study}
            write_full_size_dicom(directory / f"{image_seed}.dcm", image.mammogram.pixels, **attributes)
    rows = [f"{path.name},C,malignant" for path in sorted(table.parent.iterdir())]
    table.write_text("\n".join(["file,patient,pathology", *rows]))
    pixels = resize_to_detector(synthetic.generate_image(640).mammogram.pixels, (2560, 2048))
    dicom_files.write_dicom(
        stack, np.stack([pixels + frame for frame in range(20)]), ImagerPixelSpacing=[0.09] * 2
    )
    return studies, stack, table
