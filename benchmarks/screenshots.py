"""Render the documentation screenshots from generated images: `python -m benchmarks.screenshots`."""

import math
import shutil
import tempfile
from pathlib import Path
from random import Random

from PIL import Image
from PySide6.QtWidgets import QWidget

from mammoview.gui.dialogs.method_comparison import MethodComparisonDialog
from mammoview.session.teaching.case_sampling import CaseCriteria
from mammoview.sources import synthetic
from tests.gui.driver import (
    find_dialog,
    process_events_for,
    show_window,
    trigger_commands,
    wait_for_gallery,
    wait_until,
    wait_until_idle,
)

ROOT = Path(__file__).resolve().parents[1]
GUIDE = ROOT / "resources" / "guide"


def save_screenshot(widget: QWidget, path: Path) -> None:
    """Save a screenshot of `widget` as an optimized RGB PNG."""
    process_events_for(300)
    widget.grab().save(str(path))
    Image.open(path).convert("RGB").save(path, optimize=True)


def show_demo_mass(window) -> None:
    """Show the gallery of the demo image's lesion, grouped by diagnosis, with the candidates hidden."""
    session, generated = window.session, synthetic.generate_image(100, finding="spiculated")
    assert (generated.mammogram.pixels == session.active_image.mammogram.pixels).all(), (
        "the demo image has changed"
    )
    mass, region = generated.diagnosis.index_lesion.circle, session.gallery.result.region
    if math.dist((mass.x, mass.y), (region.x, region.y)) > mass.radius:
        session.search.select_roi((mass.x, mass.y))
    trigger_commands(window, "overlay candidates", "by diagnosis")


def save_practice_screenshot(window) -> None:
    """Save the screenshot of a committed answer in a practice round."""
    teaching = window.session.teaching
    teaching.rng = Random(0)
    teaching.start_round(CaseCriteria(pathology="malignant", normal_fraction=0))
    wait_until_idle(window)
    image = next(image for image in window.session.worklist.library_exam.images if image.initial_roi)
    window.session.worklist.activate_image(image.mammogram)
    teaching.annotate_point((image.initial_roi.x, image.initial_roi.y))
    teaching.set_category("4")
    trigger_commands(window, "commit")
    save_screenshot(window, GUIDE / "practice.png")


def main() -> None:
    """Write the screenshots of the guide and of docs/."""
    with tempfile.TemporaryDirectory() as directory, show_window(Path(directory), (1366, 768)) as window:
        window.session.open_initial_inputs(demo=True)
        wait_for_gallery(window)
        wait_until_idle(window)
        show_demo_mass(window)
        wait_until(lambda: window.segmentation_panel.area_plot.plot)
        save_screenshot(window, GUIDE / "window.png")
        shutil.copy(GUIDE / "window.png", ROOT / "docs" / "screenshot.png")
        trigger_commands(window, "next match")
        save_screenshot(window.viewer, GUIDE / "match.png")
        trigger_commands(window, "close match", "tool pectoral", "gallery panel")
        window.resize(900, 720)
        save_screenshot(window, GUIDE / "steps.png")
        trigger_commands(window, "browse")
        window.case_controller.browser_dialog.resize(760, 540)
        wait_until_idle(window)
        save_screenshot(window.case_controller.browser_dialog, GUIDE / "library.png")
        window.case_controller.browser_dialog.close()
        window.session.search.set_options(features="region", method="mrmr")
        wait_until_idle(window)
        trigger_commands(window, "compare methods")
        comparison = find_dialog(window, MethodComparisonDialog)
        wait_until_idle(window)
        save_screenshot(comparison, GUIDE / "methods.png")
        comparison.close()
        window.session.search.set_options(features=None, method=None)
        window.resize(1366, 768)
        trigger_commands(window, "layout", "tool look")
        save_practice_screenshot(window)


if __name__ == "__main__":
    main()
