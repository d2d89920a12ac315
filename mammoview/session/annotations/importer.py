"""Import of annotations from the presentation states and reports that were opened with the images."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from mammoview.images.studies import Study
from mammoview.session.annotations.editor import AnnotationEditor
from mammoview.session.jobs import JobScheduler
from mammoview.session.studies.worklist import Worklist
from mammoview.values import ProgressCallback
from mammoview.values.annotations import AnnotationsByImage


class AnnotationImporter:
    """Reads annotation files after the first image is displayed, and assigns them by SOP Instance UID."""

    def __init__(self, jobs: JobScheduler, worklist: Worklist, annotation_editor: AnnotationEditor) -> None:
        self._jobs, self._worklist, self._annotation_editor = jobs, worklist, annotation_editor
        self._last_imported_paths: tuple[Path, ...] = ()
        worklist.images_changed.connect(self._on_images_changed)

    def import_files(self, paths: tuple[Path, ...], studies: Sequence[Study]) -> None:
        """Read the annotation files `paths` on a worker, and display those that refer to `studies`."""

        def read_annotations(progress: ProgressCallback) -> tuple[AnnotationsByImage, list[str]]:
            from mammoview.images.annotation_import import read_study_annotations

            headers = [header for study in studies for header in study.headers]
            # Skip ambiguous UIDs: an anonymizer may have given two patients' images the same one.
            uid_patient_pairs = {
                (header.instance_uid, study.patient_index) for study in studies for header in study.headers
            }
            patient_counts = Counter(uid for uid, _ in uid_patient_pairs)
            imported = read_study_annotations(
                paths, (header for header in headers if patient_counts[header.instance_uid] == 1), progress
            )
            return imported.by_image, [
                f"The annotations in {path.name} cannot be read: {cause}" for path, cause in imported.errors
            ]

        def on_result(result: tuple[AnnotationsByImage, list[str]]) -> None:
            by_image, errors = result
            self._annotation_editor.add_imported_annotations(by_image)
            if errors:
                self._worklist.error_reported.emit("\n".join(errors))

        self._jobs.submit_job(
            f"import annotations {paths[0]}", read_annotations, on_result, title="Reading annotations"
        )

    def _on_images_changed(self) -> None:
        paths = (
            self._worklist.active_image.loaded_image.annotation_paths if self._worklist.active_image else ()
        )
        if paths and paths is not self._last_imported_paths:
            self._last_imported_paths = paths
            self.import_files(paths, self._worklist.studies)
