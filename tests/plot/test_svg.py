from xml.etree import ElementTree

import numpy as np
import pytest

from shrinkage.plot.chart import Axis, Chart, Points
from shrinkage.plot.svg import to_svg
from shrinkage.plot.ticks import ticks


def test_a_point_lands_where_its_axes_say():
    x, y = Axis("<x>", (100, 0.01), log=True), Axis("a & b", (0, 4))
    picture = ElementTree.fromstring(to_svg(Chart('"t"', "", x, y, (Points(np.r_[10.0], np.r_[1.0]),))))
    area, dot = picture.find(".//svg"), picture.find(".//circle")
    assert float(dot.get("cx")) == pytest.approx(0.25 * float(area.get("width")), abs=0.1)
    assert float(dot.get("cy")) == pytest.approx(0.75 * float(area.get("height")), abs=0.1)
    assert {"<x>", "a & b"} <= set(picture.itertext())


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize(
    "values", [(0, 0), (3, 3), (0.7, 1.9), (1e9, 1e9 + 1), (1e-200, 3e-200), (1e-100, 1e100), (1000, 1010)]
)
def test_tick_labels_state_their_values_at_any_scale(values, log):
    axis = Axis.around("", np.array(values), log=log)
    labels = ticks(axis)
    assert 2 <= len(set(labels.values())) == len(labels) <= 7
    read = np.array([float(label.replace(",", "")) for label in labels.values()])
    np.testing.assert_allclose(axis.share(read), axis.share(np.array(list(labels))), atol=1e-3)
