import pytest

from mammoview.gui.viewer.widget import Viewer


@pytest.fixture
def viewer(qtbot):
    widget = Viewer()
    qtbot.addWidget(widget)
    widget.resize(800, 500)
    widget.set_corner_text_visible(False)
    widget.show()
    return widget
