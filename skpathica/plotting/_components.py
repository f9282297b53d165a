"""Each component's trace, with its spectrum and its pattern over the channels."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from scipy import signal
from sklearn.pipeline import Pipeline

from .._estimators.separator import resolve_components
from .._input.axis_order import check_width
from .._input.conversion import is_mne_object
from .._input.paths import Paths, as_paths
from .._input.segments import Segments
from .._mne.adapter import convert_mne_arguments
from ._display import Display

MOST_COMPONENTS = 10
SECONDS = 10
MIN_ROWS, USUAL_ROWS, MOST_ROWS = 300, 1000, 2500
MOST_NAMED = 12  # channels, for a label under each
SPECTRUM_ROWS = 2**18
DECADES = 6  # of power, below a spectrum's peak


class ComponentsDisplay(Display):
    """Traces of signals, one above the other, each scaled to its own range.

    Parameters
    ----------
    signals : paths
        Of a stack or a list, the traces are from the first recording that is not empty.
    sampling_rate : float or None, default=None
        In hertz, for axes in seconds and hertz.
    labels : sequence of str or None, default=None
        One for each column. By default, their names or numbers.
    window : (start, stop) or None, default=None
        In seconds, or without a sampling rate in rows. None is 10 seconds, within 300 to 2,500
        rows, or else 1,000 rows, from the first row without NaN.
    components : int, str, list of them or None, default=None
        The columns to draw, by number or name. None is the first 10.
    patterns : ndarray of shape (n_channels, n_columns) or None, default=None
        Drawn to the right of the traces.
    channel_names : sequence of str or None, default=None
    spectra : bool, default=False
        Draw each signal's power, over all the recordings and on a logarithmic scale.
    """

    def __init__(
        self,
        signals: Any,
        *,
        sampling_rate: float | None = None,
        labels: Sequence[str] | None = None,
        window: tuple[float, float] | None = None,
        components: Any = None,
        patterns: np.ndarray | None = None,
        channel_names: Sequence[str] | None = None,
        spectra: bool = False,
    ) -> None:
        self.signals = signals
        self.sampling_rate = sampling_rate
        self.labels = labels
        self.window = window
        self.components = components
        self.patterns = patterns
        self.channel_names = channel_names
        self.spectra = spectra

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        *,
        sampling_rate: float | None = None,
        window: tuple[float, float] | None = None,
        components: Any = None,
        channel_names: Sequence[str] | None = None,
        ax: Any = None,
        **line_options: Any,
    ) -> Self:
        """Draw the sources that a fitted estimator finds in `X`, with spectra and patterns.

        By default these are the 10 with the largest shares of the variance.
        """
        if sampling_rate is None and is_mne_object(X):
            sampling_rate = X.info["sfreq"]
        estimator, X = convert_mne_arguments(estimator, X)
        sources = estimator.transform(X)
        last = estimator[-1] if isinstance(estimator, Pipeline) else estimator
        shares, labels = getattr(last, "explained_variance_ratio_", None), None
        if components is not None:
            components = resolve_components(components, last.get_feature_names_out())
        if shares is not None:
            labels = [f"{k} ({share:.0%})" for k, share in enumerate(shares)]
            largest = np.sort(np.argsort(-shares)[:MOST_COMPONENTS])
            components = largest if components is None else components
        if channel_names is None:
            channel_names = getattr(last, "feature_names_in_", None)
        if channel_names is None:
            channel_names = getattr(X, "channel_names", None)
        display = cls(
            sources,
            sampling_rate=sampling_rate,
            labels=labels,
            window=window,
            components=components,
            patterns=getattr(last, "patterns_", None),
            channel_names=channel_names,
            spectra=True,
        ).plot(ax, **line_options)
        if shares is not None:
            display.ax_.set_ylabel(f"Component of {len(shares)}\n(share of variance)")
        return display

    def plot(self, ax: Any = None, **line_options: Any) -> Self:
        """Draw on `ax`, or on a new figure.

        The traces are kept in ``lines_``, and the axes beside them in ``spectrum_ax_`` and
        ``pattern_ax_``, or None.
        """
        paths = as_paths(self.signals)
        check_width(paths)
        names = paths.channel_names or [str(k) for k in range(paths.rows.shape[1])]
        chosen = np.arange(min(len(names), MOST_COMPONENTS))
        if self.components is not None:
            chosen = resolve_components(self.components, names)
        rows, d = self._rows(paths), len(chosen)
        if not d:
            raise ValueError("components is empty, so there is nothing to draw.")
        n_panels = self.spectra + (self.patterns is not None)
        ax = self._axes(ax, (8 + 1.5 * n_panels, 1.2 + 0.55 * d))
        time, traces = rows / (self.sampling_rate or 1), _stacked(paths.rows[rows][:, chosen])
        self.lines_ = ax.plot(time, traces, **{"linewidth": 0.7} | line_options)
        ax.set_yticks(-np.arange(d), np.take(names if self.labels is None else self.labels, chosen))
        ax.set(
            xlabel="Time (s)" if self.sampling_rate else "Sample", xmargin=0, ylim=(0.4 - d, 0.6)
        )
        panels = _axes_beside(ax)
        self.spectrum_ax_ = self._spectra(next(panels), paths, chosen) if self.spectra else None
        self.pattern_ax_ = None
        if self.patterns is not None:
            self.pattern_ax_ = self._patterns(next(panels), np.asarray(self.patterns)[:, chosen])
        return self

    def _rows(self, paths: Paths) -> np.ndarray:
        n_times, rate = paths.lengths[paths.lengths > 0][0], self.sampling_rate
        if self.window is None:
            start = np.isnan(paths.rows[:n_times]).any(axis=1).argmin()
            stop = start + (np.clip(SECONDS * rate, MIN_ROWS, MOST_ROWS) if rate else USUAL_ROWS)
        else:
            start, stop = np.multiply(self.window, rate or 1)
        rows = np.arange(*np.ceil(np.clip([start, stop], 0, n_times)).astype(int))
        if not len(rows):
            raise ValueError(
                f"The window {self.window} holds none of the recording, which runs from 0 to "
                f"{n_times / (rate or 1):g} {'seconds' if rate else 'rows'}."
            )
        return rows

    def _spectra(self, ax: Any, paths: Paths, chosen: np.ndarray) -> Any:
        """Welch's estimate, on pieces that span no gap."""
        runs = Segments.of(paths.complete_rows(), paths.lengths)
        length = min(max(runs.typical_length() // 8, 32), 1024, runs.lengths.max())
        n_pieces = min(SPECTRUM_ROWS, 2 * runs.n_points) // length
        first = runs.followed_by(length - 1).sample(n_pieces)
        pieces = paths.rows[(first[:, None] + np.arange(length))[..., None], chosen].astype(float)
        frequencies, power = signal.periodogram(pieces, self.sampling_rate or 1, "hann", axis=1)
        decades = np.log10(power.mean(axis=0)[1:] + 1e-300)
        decades = np.maximum(decades - decades.max(axis=0), -DECADES)
        # One scale for all, so that a flat spectrum looks flat.
        heights = 0.45 + 0.9 * decades / max(-decades.min(), 2) - np.arange(len(chosen))
        ax.plot(frequencies[1:], heights, linewidth=0.9)
        unit = "Hz" if self.sampling_rate else "cycles a sample"
        ax.set(xlabel=f"Spectrum ({unit})", xmargin=0)
        ax.tick_params(left=False, labelleft=False)
        return ax

    def _patterns(self, ax: Any, patterns: np.ndarray) -> Any:
        n_channels, d = patterns.shape
        names = range(n_channels) if self.channel_names is None else self.channel_names
        heights = 0.42 * patterns / (abs(patterns).max(axis=0) + 1e-300)
        edges = np.arange(n_channels + 1) - 0.5
        named_peaks = n_channels > MOST_NAMED and self.channel_names is not None
        for k, column in enumerate(heights.T):
            ax.stairs(column - k, edges, baseline=-k, fill=True, color=f"C{k}")
            if named_peaks:
                peak = str(names[abs(column).argmax()])
                ax.text(1.02 * n_channels, -k, peak, va="center", size=8, clip_on=True)
        ax.hlines(-np.arange(d), edges[0], edges[-1], color="0.6", linewidth=0.4)
        if n_channels > MOST_NAMED:
            ax.set_xticks([0, n_channels // 2, n_channels - 1])
        else:
            ax.set_xticks(range(n_channels), names, rotation=90 * (self.channel_names is not None))
        ax.set(xlabel="Pattern" + (", and its peak" if named_peaks else " (channel)"))
        ax.set_xlim(-0.5, n_channels * (1 + 0.35 * named_peaks) - 0.5)
        ax.tick_params(left=False, labelleft=False)
        return ax


def _axes_beside(ax: Any) -> Iterator[Any]:
    """Narrow axes on the right, which take their room from `ax`."""
    from mpl_toolkits.axes_grid1 import make_axes_locatable

    divider = make_axes_locatable(ax)
    while True:
        yield divider.append_axes("right", "30%", pad=0.12, sharey=ax)


def _stacked(signals: np.ndarray) -> np.ndarray:
    """Each column scaled to its own range, and placed under the one before."""
    signals = signals.astype(float)
    low, high = np.fmin.reduce(signals), np.fmax.reduce(signals)
    traces = 0.95 * (signals - (low + high) / 2) / np.where(high > low, high - low, 1)
    return traces - np.arange(signals.shape[1])
