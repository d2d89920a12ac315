"""Send the gallery page and the user's annotations to a PACS, only after confirmation."""

from collections.abc import Callable
from pathlib import Path
from tempfile import mkdtemp
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QWidget

from mammoview.gui.dialogs.prompts import ConfirmationDialog
from mammoview.session.pacs.retrieval import PacsRetriever
from mammoview.session.session import Session
from mammoview.values import Array, ProgressCallback

if TYPE_CHECKING:
    from mammoview.pacs.send import SendBatch, SendResult
    from mammoview.pacs.servers import PacsServer

_JOB_KEY, _JOB_TITLE = "results", "Writing the results"


class ResultSender:
    """Writes the results as DICOM, asks for confirmation and sends them."""

    def __init__(
        self, window: QWidget, session: Session, retriever: PacsRetriever, show_status: Callable[[str], None]
    ) -> None:
        self._window, self._session, self._retriever, self._show_status = (
            window,
            session,
            retriever,
            show_status,
        )

    def prepare_and_confirm(self, server: PacsServer) -> None:
        """Write the displayed study's results and ask whether to send them to `server`.

        All content is captured immediately, so that it cannot mix with a study that is opened later.
        """
        from mammoview.gui.secondary_capture import THUMBNAIL_SIZE_PX, render_gallery_page

        session, jobs, study = self._session, self._session.jobs, self._retriever.displayed_study
        annotated_images = [
            (open_image.mammogram.header, open_image.history.current.annotations)
            for open_image in session.worklist.current_images
        ]
        annotation_count = sum(len(annotations) for _, annotations in annotated_images)
        # A prior's gallery belongs to another study.
        thumbnails = (
            session.match_browser.thumbnails
            if session.active_image in session.worklist.current_images
            else None
        )
        export_thumbnails = thumbnails and thumbnails.for_export(THUMBNAIL_SIZE_PX)
        grouped_matches = session.match_browser.grouped_matches
        if not (annotation_count or export_thumbnails):
            return jobs.error_reported.emit(
                "There is nothing to send: this study has no annotations and no gallery."
            )

        def write_batch(pages: list[Array], progress: ProgressCallback) -> SendBatch:
            from mammoview.export.dicom.results import write_dicom_results
            from mammoview.export.dicom.structured_report import AnnotatedImage
            from mammoview.pacs.send import prepare_send_batch

            directory = Path(mkdtemp(dir=self._retriever.get_cache().path))
            return prepare_send_batch(
                server,
                write_dicom_results(
                    directory, [AnnotatedImage(*fields) for fields in annotated_images], pages, progress
                ),
            )

        def confirm_batch(batch: SendBatch) -> None:
            if not self._retriever.is_study_displayed(study):
                return self._show_status("Nothing was sent, since another study has been opened.")
            contents = "The gallery page and a report" if export_thumbnails else "A report"
            question = (
                f"Send {batch.summary}?\n\n"
                f"{contents} with {annotation_count or 'no'} annotation{'s' * (annotation_count != 1)} "
                "will join the study, labelled as research and not for diagnosis. This cannot be undone."
            )
            dialog = ConfirmationDialog(self._window, "Send", question, lambda: self._send_batch(batch))
            dialog.adjustSize()
            dialog.open()

        def render_pages(_: None) -> None:
            from mammoview.export.search_export import SearchExport

            pages = (
                [
                    render_gallery_page(
                        SearchExport(export_thumbnails.gallery, grouped_matches, False), export_thumbnails
                    )
                ]
                if export_thumbnails
                else []
            )
            jobs.submit_job(
                _JOB_KEY, lambda progress: write_batch(pages, progress), confirm_batch, title=_JOB_TITLE
            )

        jobs.submit_job(
            _JOB_KEY,
            lambda progress: (
                export_thumbnails.render_matches(grouped_matches.matches, progress)
                if export_thumbnails
                else None
            ),
            render_pages,
            title=_JOB_TITLE,
        )

    def _send_batch(self, batch: SendBatch) -> None:
        from mammoview.pacs.send import send_batch

        jobs, server_name = self._session.jobs, batch.server.name or batch.server.address

        def on_sent(result: SendResult) -> None:
            if result.errors_by_path:
                causes = "; ".join(dict.fromkeys(result.errors_by_path.values()))
                jobs.error_reported.emit(
                    f"{server_name} stored {len(result.stored_paths)} of {len(batch.files)} files: {causes}."
                )
            else:
                self._show_status(f"{server_name} has stored the results.")

        jobs.submit_job(
            f"send {batch.files[0].path}",
            lambda progress: send_batch(batch, progress),
            on_sent,
            title="Sending",
            is_write=True,
            on_error=lambda cause: jobs.error_reported.emit(
                f"The results were not sent to {server_name}: {cause}."
            ),
            on_cancel=lambda: jobs.error_reported.emit(
                f"Sending was cancelled. {server_name} may have stored some of the files."
            ),
        )
