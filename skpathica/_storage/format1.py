"""The migration from format 1, a dump of the records of releases 0.1 to 0.3."""

from typing import Any

from .archive import Document

# What those releases held in their code, and did not store.
CONSTANTS = {
    "flow.spline_reach": 2.5,
    "flow.coupling_groups": 4,
    "flow.coupling_gain": 0.2,
    "flow.stretch_softness": 2,
    "sources.degrees_of_freedom": 8,
    "sources.smallest_scale": 0.003,
    "sources.step_limit": 2,
    "sources.log_share_limit": 5,
    "sources.energy_floor": 0.01,
    "sources.time_gain": 1.5,
    "time.points_seen": 0,  # unknown
    "report.ignored_rows": None,  # unknown
    "report.residual_memory": None,
    "factors.mean": None,  # no row with a gap gave a result
    "source_model": "density",
}
# Each name of format 2, and where format 1 kept it.
LINEAR = {
    "whitening.mean": "_whitening/mean",
    "whitening.matrix": "_whitening/matrix",
    "whitening.inverse": "_whitening/inverse",
    "linear.unmixing": "components_",
    "linear.mixing": "mixing_",
    "linear.mean": "mean_",
    "predictor.row_lags": "lags_",
    "predictor.lags": "predictor_/lags",
    "predictor.weights": "predictor_/weights",
    "predictor.intercept": "predictor_/intercept",
    "report.n_steps": "n_iter_",
}
FLOW = {
    "whitening.mean": "model_/whitening/mean",
    "whitening.matrix": "model_/whitening/matrix",
    "whitening.inverse": "model_/whitening/inverse",
    "flow.widths": "model_/demixer/widths",
    "flow.last_map": "model_/weights/demixer/last",
    "flow.linear_maps": "model_/weights/demixer/linear",
    "flow.spline_knots": "model_/weights/demixer/knots",
    "flow.spline_log_slopes": "model_/weights/demixer/slopes",
    "flow.coupling_inputs": "model_/weights/demixer/hidden",
    "flow.coupling_outputs": "model_/weights/demixer/output",
    "sources.drift": "model_/weights/sources/drift",
    "sources.context": "model_/weights/sources/context",
    "sources.kernels": "model_/weights/sources/kernels",
    "sources.step_sizes": "model_/weights/step_sizes",
    "scaling.mean": "model_/scaling/mean",
    "scaling.matrix": "model_/scaling/matrix",
    "time.lag": "model_/lag",
    "time.excerpt_points": "model_/n_times",
    "time.duration": "model_/duration",
    "report.gain": "nonlinear_gain_",
    "report.is_linear": "is_linear_",
    "report.stability": "stability_",
    "report.losses": "loss_curve_",
}
KINDS = {"InnovationICA": ("linear", LINEAR), "NonlinearPathICA": ("flow", FLOW)}


def migrate(old: Document) -> Document:
    kind, keys = KINDS[old["estimator"]]
    fitted = _flattened(_plain(old["fitted"], old))
    document = {
        "kind": kind,
        "options": _plain(old["parameters"], old),
        "feature_names": fitted.get("feature_names_in_"),
        "output": fitted.get("_sklearn_output_config/transform"),
    }
    return document | CONSTANTS | {k: fitted[key] for k, key in keys.items() if key in fitted}


def _plain(value: Any, arrays: Document) -> Any:
    """Strip the tags that said which Python type each value had."""
    match value:
        case {"array": name}:
            return arrays[name]
        case {"random_state": tagged}:
            name, key, position, has_gauss, gauss = _plain(tagged, arrays)
            state = {"bit_generator": name, "state": {"key": key, "pos": position}}
            return {"RandomState": state | {"has_gauss": has_gauss, "gauss": gauss}}
        case {"dict": items}:
            return {key: _plain(item, arrays) for key, item in items.items()}
        case {"names": inner} | {"tuple": inner} | {"fields": inner}:
            return _plain(inner, arrays)
        case list():
            return [_plain(item, arrays) for item in value]
    return value


def _flattened(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= (
            _flattened(value, f"{prefix}{key}/") if type(value) is dict else {prefix + key: value}
        )
    return flat
