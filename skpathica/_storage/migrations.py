"""Migrations from formats 2 to 5, each of which lacks some keys of the next."""

import numpy as np

from .archive import Document


def migrate_format2(old: Document) -> Document:
    return old | {"report.variance_shares": None, "report.patterns": None}


def migrate_format3(old: Document) -> Document:
    names = {"channel_names": old["feature_names"], "sentinels": None}
    return old | names | {"stages": 1, "selection.columns": None}


def migrate_format4(old: Document) -> Document:
    """The critic had one lag and no past window: it equals two groups with the same parameters."""
    new = old | {"clusters.means": None, "report.coupling": None}
    if old["kind"] not in ("linear", "calibration"):
        new["predictor.lags"] = None
    if old.get("source_model") == "critic":
        form, steps = old["critic.form"], old["critic.steps"]
        new |= {
            "critic.depth": 0,
            "critic.lags": [1, 1],
            "critic.form": np.stack([form, form], axis=1),
            "critic.steps": steps.repeat(2, axis=1),
            "critic.context": np.zeros((len(form), 2, 2, form.shape[1]), form.dtype),
        }
    return new


def migrate_format5(old: Document) -> Document:
    return old | {"smoothing.refinements": None}
