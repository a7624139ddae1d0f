"""ATen's ops in terms of pb's: a file for each family, and translation.py, which applies them."""

# Importing a family adds its rules to the table in call.py.
from . import (  # noqa: F401
    attention,
    complex,
    counting,
    ctc,
    elementwise,
    experts,
    fourier,
    indexing,
    layers,
    linalg,
    order,
    pooling,
    random,
    recurrent,
    reductions,
    resampling,
    shapes,
    special,
    storage,
    vision,
)
