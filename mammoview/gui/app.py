"""Application startup: create the QApplication and the main window, and run the event loop."""

import ctypes
import signal
import sys
import threading
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from types import TracebackType

from PySide6.QtCore import QEvent, Signal
from PySide6.QtGui import QFileOpenEvent, QIcon
from PySide6.QtWidgets import QApplication

from mammoview.allocator import use_single_arena
from mammoview.gui.preferences import IniPreferences
from mammoview.gui.single_instance import InstanceServer, get_socket_name, send_to_running_instance
from mammoview.gui.theme import apply_theme
from mammoview.session.pacs.study_request import StudyRequest
from mammoview.session.preferences import get_data_directory


class Application(QApplication):
    """A QApplication that forwards file-open events."""

    files_opened = Signal(list)
    """Emitted with a list of paths. macOS passes files as events, not as command-line arguments."""

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QFileOpenEvent):
            self.files_opened.emit([Path(event.file())])
        return super().event(event)


def create_application() -> QApplication:
    """Return the process's QApplication, creating it if necessary, with the icon and theme applied."""
    use_single_arena()
    if sys.platform == "win32":
        # Without an application ID, the taskbar shows Python's icon.
        ctypes.windll.shell32.SetCurrentProcessExplicitAppUserModelID("mammoview")
    instance = QApplication.instance()
    application = instance if isinstance(instance, QApplication) else Application(["mammoview"])
    application.setApplicationName("mammoview")
    application.setDesktopFileName("mammoview")
    application.setWindowIcon(QIcon(str(files("mammoview.resources") / "icon.svg")))
    apply_theme(application)
    # A paint event makes many short Python calls, and by default each waits up to 5 ms for the GIL.
    sys.setswitchinterval(0.0002)
    return application


def run_application(
    paths: Sequence[Path], *, library: Path | None, demo: bool, study: StudyRequest | None = None
) -> int:
    """Run the main window until it closes and return the exit code.

    If only `paths` or `study` is given and an instance is already running, forward them to it and return 0.
    """
    application = create_application()
    data_directory = get_data_directory()
    if (
        (paths or study)
        and not (library or demo)
        and send_to_running_instance(get_socket_name(data_directory), paths, study)
    ):
        return 0

    # Imported late, so that forwarding to a running instance stays fast.
    from mammoview.gui.main_window import MainWindow

    window = MainWindow(IniPreferences(data_directory))
    instance_server = InstanceServer(get_socket_name(data_directory), window)
    instance_server.paths_received.connect(window.open_external_paths)
    instance_server.study_requested.connect(window.pacs_controller.retrieve_requested_study)
    if isinstance(application, Application):
        application.files_opened.connect(window.open_external_paths)

    def report_unhandled_error(
        error_type: type[BaseException], error: BaseException, traceback: TracebackType | None
    ) -> None:
        window.help_controller.unexpected_error_raised.emit(error)

    sys.excepthook = report_unhandled_error
    threading.excepthook = lambda hook_args: window.help_controller.unexpected_error_raised.emit(
        hook_args.exc_value or hook_args.exc_type()
    )
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: application.exit())
    window.session.open_initial_inputs(paths, library_path=library, demo=demo)
    if study:
        window.pacs_controller.retrieve_requested_study(study)
    window.show()
    exit_code = application.exec()
    instance_server.close()
    window.close()
    window.shut_down()  # After a signal, do not wait on the prompt about unsaved work.
    window.pacs_controller.retriever.close()
    return exit_code
