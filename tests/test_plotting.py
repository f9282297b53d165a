import subprocess
import sys

import numpy as np
import pytest
from matplotlib import image
from numpy.testing import assert_allclose

from skpathica import InnovationICA, diagnose
from skpathica.metrics import concordance_matrix
from skpathica.plotting import (
    ComponentsDisplay,
    DiagnosisDisplay,
    LossCurveDisplay,
    MatrixDisplay,
    WarpDisplay,
)


def test_traces_show_the_sources_in_seconds(fitted, mixture):
    X = mixture[0][:200]
    display = ComponentsDisplay.from_estimator(fitted, [X, X[:5]], sampling_rate=100)
    for line, source in zip(display.lines_, fitted.transform(X).T, strict=True):
        assert np.corrcoef(line.get_ydata(), source)[0, 1] == pytest.approx(1)
        assert line.get_xdata()[-1] == 1.99


@pytest.fixture(scope="module")
def many():
    """Fourteen sources at 100 Hz, of which the last three are faint and one is 20 Hz hum."""
    S = np.random.default_rng(0).laplace(size=(6000, 14))
    S[:, 0] = 5 * np.sin(2 * np.pi * np.arange(6000) / 5.01)
    X = S * np.r_[[1] * 11, [0.01] * 3]
    return InnovationICA(random_state=0).fit(X), X


def test_the_default_view_is_ten_seconds_of_the_ten_largest(many):
    ica, X = many
    display = ComponentsDisplay.from_estimator(ica, X, sampling_rate=100)
    shown = [int(label.get_text().split()[0]) for label in display.ax_.get_yticklabels()]
    assert len(shown) == 10 and ica.explained_variance_ratio_[shown].min() > 0.01
    assert len(display.lines_[0].get_xdata()) == 1000


def test_a_chosen_window_with_spectrum_and_pattern(many):
    ica, X = many
    hum = ica.explained_variance_ratio_.argmax()
    display = ComponentsDisplay.from_estimator(
        ica, X, sampling_rate=100, window=(20, 22), components=f"innovationica{hum}"
    )
    (trace,), (spectrum,) = display.lines_, display.spectrum_ax_.lines
    assert abs(np.corrcoef(trace.get_ydata(), X[2000:2200, 0])[0, 1]) > 0.99
    assert spectrum.get_xdata()[spectrum.get_ydata().argmax()] == pytest.approx(20, abs=0.2)
    assert abs(display.pattern_ax_.patches[0].get_data().values).argmax() == 0
    with pytest.raises(ValueError, match="from 0 to 60 seconds"):
        ComponentsDisplay(X, sampling_rate=100, window=(70, 80)).plot()


def test_a_diagnosis(mixture):
    result = diagnose(InnovationICA(random_state=0).fit(mixture[0]), mixture[0], 0)
    display = DiagnosisDisplay(result).plot()
    assert_allclose([bar.get_width() for bar in display.bars_[0]], result.stability)
    assert [text.get_text() for text in display.ax_.texts] == ["The mixing is not linear."] * 3


def test_matrices(mixture):
    X, S = mixture
    assert_allclose(
        MatrixDisplay.from_concordance(S, X).image_.get_array(), concordance_matrix(S, X)
    )
    mixed, apart = (MatrixDisplay.from_dependence(Y, random_state=0).matrix[0, 1] for Y in (X, S))
    assert mixed > 0.3 > apart


def test_loss_curve(fitted):
    means = LossCurveDisplay.from_estimator(fitted).line_.get_ydata()
    assert means[-1] == pytest.approx(fitted.loss_curve_[-50:].mean())


def test_a_source_is_constant_along_its_warp_lines(fitted, mixture):
    X = mixture[0][:, :2]
    ica = InnovationICA(random_state=0).fit(X)
    for source, curves in enumerate(WarpDisplay.from_estimator(ica, X).lines):
        assert np.ptp(ica.transform(curves)[..., source], axis=1).max() < 1e-9
    with pytest.raises(ValueError, match="2 channels"):
        WarpDisplay.from_estimator(fitted, mixture[0])


@pytest.mark.slow
def test_the_demo(tmp_path):
    output = subprocess.check_output([sys.executable, "-m", "skpathica"], cwd=tmp_path, text=True)
    ours, fastica = (float(line.split()[-1]) for line in output.splitlines()[1:3])
    assert ours < 0.03 < 0.1 < fastica
    assert "Reliable components: 3 of 3." in output
    assert image.imread(tmp_path / "separation.png").std() > 0
