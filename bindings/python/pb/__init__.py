"""pb, a tensor compiler: graphs, ONNX models, and PyTorch, JAX and TensorFlow functions."""

from . import ops
from ._library import Code, Error, lib
from .context import Context
from .exporting import export
from .graph import Graph
from .jitting import Jitted, jit
from .program import Program, compile, devices, load
from .value import Dim, Value
from .vectorizing import vectorize, where

__version__: str = lib.pb_version().decode()
del lib

__all__ = [
    "Code",
    "Context",
    "Dim",
    "Error",
    "Graph",
    "Jitted",
    "Program",
    "Value",
    "compile",
    "devices",
    "export",
    "jit",
    "load",
    "ops",
    "vectorize",
    "where",
]
