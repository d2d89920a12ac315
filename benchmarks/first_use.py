"""Measure the GUI stalls of one-time initialization. `benchmarks.window` runs this in a new process."""

import json
import sys
from pathlib import Path
from unittest.mock import patch

from PySide6.QtWidgets import QDialog, QFileDialog

from tests.gui.driver import (
    find_dialog,
    measure_longest_stall,
    show_window,
    trigger_commands,
    wait_for_gallery,
    wait_until,
)


def main(directory: Path, image: Path, library: Path) -> None:
    """Print the longest stall of each task, in seconds, as JSON."""
    with show_window(directory, (1920, 1080)) as window:

        def export_pdf() -> None:
            with patch.object(QFileDialog, "getSaveFileName", lambda *_: (str(directory / "lookup.pdf"), "")):
                trigger_commands(window, "pdf")
            wait_until((directory / "lookup.pdf").exists)

        def open_method_comparison() -> None:
            window.menus.actions["compare methods"].trigger()
            find_dialog(window, QDialog).reject()

        tasks = {
            "going from the first image to the first gallery": lambda: wait_for_gallery(window),
            "exporting a PDF": export_pdf,
            "first opening the comparison of methods": open_method_comparison,
        }
        directory.mkdir(exist_ok=True)
        window.session.open_initial_inputs([image], library_path=library)
        wait_until(lambda: window.session.active_image)
        print(json.dumps({name: measure_longest_stall(window, task) for name, task in tasks.items()}))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
