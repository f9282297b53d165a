"""Format 6: every key in a model file, and the part of an estimator that it stands for.

The keys belong to the format. When the code's own names change, change the tables' right-hand
sides. Demixers and objectives list their own keys. When a model's function gains a constant or a
part, add a version and a migration.
"""

from typing import Any

import numpy as np

from .._demixers.base import DEMIXERS
from .._estimators.calibration import SourceCalibration
from .._estimators.innovation_ica import InnovationICA
from .._estimators.nonlinear_ica import NonlinearPathICA
from .._estimators.path_transformer import get_output_container
from .._linear.autoregression import Autoregression
from .._linear.model import LinearModel
from .._model import Preprocessor
from .._monotone import N_SLOPES, MonotoneMap
from .._nonlinear.model import NonlinearModel
from .._objectives.base import OBJECTIVES, StageParams
from .._preprocessing.clusters import Clusters
from .._preprocessing.conventions import Scaling
from .._preprocessing.factors import Factors
from .._preprocessing.whitening import Whitening
from .._smoothing.decoder import Decoder
from .._smoothing.dynamics import Dynamics
from .._smoothing.smoother import OutputNoise, Smoother
from .._training.step import Stage
from . import options
from .archive import Document
from .tables import Reader, Table, describe_fields

type Storable = InnovationICA | NonlinearPathICA | SourceCalibration

MAX_REFINEMENTS = 16

# The axes are f for features, w for whitened components, c for sources and r for references.
WHITENING: Table = {
    "whitening.mean": ("mean", "f"),
    "whitening.matrix": ("matrix", "wf"),
    "whitening.inverse": ("inverse", "fw"),
}
FACTORS: Table = {
    "factors.mean": ("mean", "f"),
    "factors.noise": ("noise", "f"),
    "factors.axes": ("axes", "fp"),
    "factors.deviations": ("deviations", "p"),
    "factors.rest": ("rest", None),
    "factors.needed": ("n_needed", None),
    "factors.most_doubt": ("max_posterior_variance", None),
}
CLUSTERS: Table = {"clusters.means": ("means", "gf"), "clusters.precisions": ("precisions", "gff")}
SENTINELS: Table = {"sentinels": ("sentinels", "sf")}
REPORT: Table = {
    "report.ignored_rows": ("ignored_rows_", "i"),
    "report.residual_memory": ("residual_memory_", "m"),
    "report.variance_shares": ("explained_variance_ratio_", "c"),
}
LINEAR: Table = {
    "linear.unmixing": ("unmixing", "wf"),
    "linear.mixing": ("mixing", "fw"),
    "linear.mean": ("mean", "f"),
    "predictor.row_lags": ("lags", "k"),
}
PREDICTOR: Table = {
    "predictor.lags": ("lags", "k"),
    "predictor.weights": ("weights", "cq"),
    "predictor.intercept": ("intercept", "c"),
}
LINEAR_REPORT: Table = REPORT | {"report.n_steps": ("n_iter_", None)}
SCALING: Table = {"scaling.mean": ("mean", "c"), "scaling.matrix": ("matrix", "cc")}
DECODER: Table = {
    "sensors.weights": ("weights", "bf"),
    "sensors.is_poisson": ("is_poisson", None),
    "sensors.mean": ("mean", "f"),
    "sensors.unit": ("unit", "f"),
    "sensors.centres": ("centres", "nc"),
    "sensors.bandwidth": ("bandwidth", None),
    "sensors.dispersions": ("dispersions", "f"),
}
DYNAMICS: Table = {
    "dynamics.variances": ("variances", "c"),
    "dynamics.partials": ("partials", (2, "c")),
}
OUTPUT_NOISE: Table = {
    "noise.gains": ("gains", "c"),
    "noise.mean_information": ("mean_information", "cc"),
    "noise.white_factors": ("white_factors", "c"),
    "noise.slow_factors": ("slow_factors", "c"),
    "noise.model_variances": ("model_variances", "c"),
}
SMOOTHER: Table = {"smoothing.refinements": ("n_refinements", None)}
SCALES: Table = {"sources.step_sizes": ("increment_scales", "c")}
LAG: Table = {"time.lag": ("lag", None)}
NONLINEAR: Table = {
    "time.points_seen": ("n_samples_seen", None),
    "report.is_linear": ("is_linear", None),
}
NONLINEAR_REPORT: Table = REPORT | {
    "report.gain": ("nonlinear_gain_", None),
    "report.stability": ("stability_", "c"),
    "report.patterns": ("patterns_", "fc"),
    "report.coupling": ("coupling_", "cc"),
    "report.losses": ("loss_curve_", "t"),
}
CALIBRATION: Table = {
    "calibration.matches": ("matches_", "r"),
    "report.held_out_error": ("held_out_error_", "r"),
}
MONOTONE_MAP: Table = {
    "start": ("start", None),
    "stop": ("stop", None),
    "weights": ("weights", (N_SLOPES + 1,)),
    "ceiling": ("ceiling", None),
}


def describe(estimator: Storable) -> Document:
    names = getattr(estimator, "feature_names_in_", None)
    document = {
        "options": {k: options.encode(v) for k, v in estimator.get_params(deep=False).items()},
        "feature_names": None if names is None else list(names),
        "channel_names": estimator.channel_names_in_,
        "output": get_output_container(estimator),
    }
    if isinstance(estimator, SourceCalibration):
        return document | _describe_calibration(estimator)
    model = estimator.model_
    whitening, factors, *_ = preprocessor = model.preprocessor
    document |= describe_fields(WHITENING, whitening) | describe_fields(SENTINELS, preprocessor)
    document |= _describe_optional(FACTORS, factors)
    document |= _describe_optional(CLUSTERS, factors and factors.clusters)
    if isinstance(estimator, InnovationICA):
        if not isinstance(model.predictor, Autoregression):
            raise TypeError(options.HOLDS_NO_CODE)
        document["kind"] = "linear"
        parts = [(LINEAR, model), (PREDICTOR, model.predictor), (LINEAR_REPORT, estimator)]
    else:
        columns = estimator.selection_results_
        document |= {"stages": len(model.stages), "selection.columns": columns and list(columns)}
        document |= {f"selection.{name}": column for name, column in (columns or {}).items()}
        document |= _describe_optional(PREDICTOR, model.predictor)
        document |= _describe_optional(SMOOTHER, smoother := model.smoother)
        for table, part in zip((DECODER, DYNAMICS, OUTPUT_NOISE), smoother or (), strict=False):
            document |= describe_fields(table, part)
        for k, stage in enumerate(model.stages):
            document |= _describe_stage(stage, _get_stage_prefix(k))
        parts = [(SCALING, model.scaling), (LAG, preprocessor), (NONLINEAR, model)]
        parts.append((NONLINEAR_REPORT, estimator))
    return document | {k: v for part in parts for k, v in describe_fields(*part).items()}


def restore(document: Document) -> Storable:
    kinds = {"linear": InnovationICA, "calibration": SourceCalibration}
    kind: Any = kinds.get(document["kind"], NonlinearPathICA)
    estimator = kind(**{k: options.decode(v) for k, v in document["options"].items()})
    reader = Reader(document)
    read = {InnovationICA: _read_linear, SourceCalibration: _read_calibration}
    vars(estimator).update(read.get(kind, _read_nonlinear)(reader))
    estimator.n_features_in_ = reader.sizes["f"]
    estimator.channel_names_in_ = options.decode(document["channel_names"])
    if (names := document["feature_names"]) is not None:
        estimator.feature_names_in_ = np.array(names, dtype=object).reshape(reader.sizes["f"])
    return estimator.set_output(transform=document["output"])


def _describe_optional(table: Table, part: Any) -> dict[str, Any]:
    """None at a table's first key stands for a part that the model lacks."""
    return describe_fields(table, part) if part else {next(iter(table)): None}


def _read_optional(reader: Reader, table: Table, kind: type) -> Any:
    return None if reader.document[next(iter(table))] is None else kind(**reader.read(table))


def _read_predictor(reader: Reader) -> Any:
    reader.sizes["q"] = reader.sizes["c"] * np.size(reader.document["predictor.lags"])
    return _read_optional(reader, PREDICTOR, Autoregression)


def _read_smoother(reader: Reader) -> Smoother | None:
    if (n_refinements := reader.document["smoothing.refinements"]) is None:
        return None
    if n_refinements not in range(MAX_REFINEMENTS + 1):
        raise ValueError(f"smoothing.refinements is not an integer from 0 to {MAX_REFINEMENTS}.")
    reader.sizes["b"] = 1 + reader.sizes["c"] + len(reader.document["sensors.centres"])
    decoder, dynamics = Decoder(**reader.read(DECODER)), Dynamics(**reader.read(DYNAMICS))
    return Smoother(decoder, dynamics, OutputNoise(**reader.read(OUTPUT_NOISE)), n_refinements)


def _read_preprocessor(reader: Reader) -> Preprocessor:
    whitening = reader.read(WHITENING)
    if factors := _read_optional(reader, FACTORS, Factors):
        factors = factors._replace(clusters=_read_optional(reader, CLUSTERS, Clusters))
    return Preprocessor(Whitening(**whitening), factors, **reader.read(SENTINELS))


def _read_linear(reader: Reader) -> dict[str, Any]:
    preprocessor, fields = _read_preprocessor(reader), reader.read(LINEAR)
    reader.sizes["c"] = reader.sizes["w"]
    model = LinearModel(preprocessor, True, predictor=_read_predictor(reader), **fields)
    return reader.read(LINEAR_REPORT) | {"model_": model}


def _read_nonlinear(reader: Reader) -> dict[str, Any]:
    document, preprocessor = (
        reader.document,
        _read_preprocessor(reader)._replace(**reader.read(LAG)),
    )
    scaling = Scaling(**reader.read(SCALING))
    stages = tuple(_read_stage(reader, k) for k in range(max(document["stages"], 1)))
    fields = reader.read(NONLINEAR) | {"predictor": _read_predictor(reader)}
    fields["smoother"] = _read_smoother(reader)
    model = NonlinearModel(preprocessor, stages=stages, scaling=scaling, **fields)
    names = document["selection.columns"]
    columns = names and {name: document[f"selection.{name}"] for name in names}
    return reader.read(NONLINEAR_REPORT) | {"model_": model, "selection_results_": columns}


def _get_stage_prefix(index: int) -> str:
    return f"stage{index}." if index else ""


def _describe_stage(stage: Stage, prefix: str) -> dict[str, Any]:
    demixer, objective, params = stage
    if not demixer.stored_name:
        raise TypeError(options.HOLDS_NO_CODE)
    document = {"kind": demixer.stored_name, "source_model": objective.stored_name}
    d = len(params.increment_scales)
    specs = demixer.describe_params(d, d), objective.describe_params(d)
    parts: tuple[Any, Any] = demixer, objective
    for part, spec, values in zip(parts, specs, params, strict=False):
        document |= {key: getattr(part, field) for key, field in part.stored_fields.items()}
        document |= {key: values[name] for key, (name, _) in spec.items()}
    return {prefix + k: v for k, v in (document | describe_fields(SCALES, params)).items()}


def _read_stage(reader: Reader, index: int) -> Stage:
    prefix, d = _get_stage_prefix(index), reader.sizes["c"]

    def read_part(registry: dict[str, Any], key: str) -> Any:
        kind = {k.stored_name: k for k in registry.values()}[reader.document[prefix + key]]
        return kind(**reader.read({k: (f, None) for k, f in kind.stored_fields.items()}, prefix))

    demixer, objective = read_part(DEMIXERS, "kind"), read_part(OBJECTIVES, "source_model")
    specs = (
        demixer.describe_params(d if index else reader.sizes["w"], d),
        objective.describe_params(d),
    )
    params = (reader.read(spec, prefix) for spec in specs)
    return Stage(demixer, objective, StageParams(*params, **reader.read(SCALES, prefix)))


def _describe_calibration(calibration: SourceCalibration) -> dict[str, Any]:
    document = describe_fields(CALIBRATION, calibration) | {
        "kind": "calibration",
        "calibration.sources": calibration.n_features_in_,
        "calibration.names": calibration.reference_names_,
    }
    for k, curve in enumerate(calibration.maps_):
        document |= describe_fields(MONOTONE_MAP, curve, f"calibration.map{k}.")
    return document


def _read_calibration(reader: Reader) -> dict[str, Any]:
    names = reader.document["calibration.names"]
    reader.sizes |= {"f": reader.document["calibration.sources"], "r": len(names)}
    fields = reader.read(CALIBRATION)
    if not np.isin(fields["matches_"], range(reader.sizes["f"])).all():
        raise ValueError("calibration.matches names a source that does not exist.")
    prefixes = (f"calibration.map{k}." for k in range(len(names)))
    curves = [MonotoneMap(**reader.read(MONOTONE_MAP, prefix)) for prefix in prefixes]
    return fields | {"maps_": curves, "reference_names_": names}
