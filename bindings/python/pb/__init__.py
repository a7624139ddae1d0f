"""pb, a tensor compiler: graphs, ONNX models, and PyTorch, JAX and TensorFlow functions."""

from . import ops
from ._library import Code, Error, lib
from .context import Context
from .frontends.exporting import export
from .frontends.jitting import Jitted, jit
from .frontends.vectorizing import vectorize, where
from .generator import Generator, Token
from .graph import Graph
from .program import Program, compile, devices, load
from .value import Dim, Value

__version__: str = lib.pb_version().decode()
del lib

__all__ = [
    "Code",
    "Context",
    "Dim",
    "Error",
    "Generator",
    "Graph",
    "Jitted",
    "Program",
    "Token",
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
