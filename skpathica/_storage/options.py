"""An estimator's options, as JSON values."""

from typing import Any

import numpy as np

BIT_GENERATORS = {
    kind.__name__: kind
    for kind in (
        np.random.MT19937,
        np.random.PCG64,
        np.random.PCG64DXSM,
        np.random.Philox,
        np.random.SFC64,
    )
}
HOLDS_NO_CODE = (
    "A model file holds no code, so it cannot hold your own demixer or predictor. Use pickle or "
    "joblib for this estimator."
)


def encode(value: Any) -> Any:
    match value:
        case None | bool() | int() | float() | str() | np.generic():
            return value
        case np.random.RandomState():
            return {"RandomState": value.get_state(legacy=False)}
        case np.random.Generator():
            return {"Generator": value.bit_generator.state}
        case tuple() | list() | range() | np.ndarray():
            return [encode(item) for item in value]
    raise TypeError(HOLDS_NO_CODE)


def decode(value: Any) -> Any:
    match value:
        case {"RandomState": state}:
            legacy = np.random.RandomState(BIT_GENERATORS[state["bit_generator"]]())
            legacy.set_state(state)
            return legacy
        case {"Generator": state}:
            bits = BIT_GENERATORS[state["bit_generator"]]()
            bits.state = state
            return np.random.Generator(bits)
        case list():
            return tuple(value)
    return value
