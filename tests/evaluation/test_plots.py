"""The SVG output of the report's plots."""

import re
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest

from mammoview.evaluation.report.plots import Curve, render_dot_plot, render_line_plot
from mammoview.values.search import Score

pytestmark = pytest.mark.filterwarnings("error")


def get_text_elements(plot):
    return {element.text: element for element in ElementTree.fromstring(plot).iter("text")}


@pytest.mark.slow
def test_marker_position_matches_axis_ticks():
    plot = render_line_plot("t", "x", "y", [Curve("a", np.array([0, 40, 100]), np.array([0.5, 0.7, 1]))])
    markers = [
        element for element in ElementTree.fromstring(plot).iter("use") if "#0072b2" in element.get("style")
    ]
    drawn = [float(markers[1].get(axis)) for axis in "xy"]
    labels = get_text_elements(plot)
    assert drawn == pytest.approx([float(labels["40"].get("x")), float(labels["0.7"].get("y"))], abs=4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["<script>&", r"$\frac$ or $5", "_hidden", "乳房", "xlink:href="])
def test_labels_are_rendered_as_literal_text(name):
    assert name in get_text_elements(
        render_line_plot(name, "x", "y", [Curve(name, np.arange(3), np.arange(3))])
    )
    assert name in get_text_elements(render_dot_plot(name, "x", [(name, 0.5)]))


@pytest.mark.parametrize("value", [0.0, 1.0, Score(0, 0, 0, None, 1)])
def test_constant_value_plot_has_axis_ticks(value):
    assert (
        sum(text[0].isdigit() for text in get_text_elements(render_dot_plot("t", "x", [("only", value)])))
        >= 2
    )


@pytest.mark.slow
def test_plot_ignores_user_rcparams_and_has_no_external_references():
    rows = [("a", Score(0.6, 0.5, 0.7, 0.4, 9))]
    plot = render_dot_plot("t", "x", rows)
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        assert render_dot_plot("t", "x", rows) == plot
    assert not re.search(r"://|url\(|\b(nan|inf)\b", plot)
