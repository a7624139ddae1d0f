"""TensorFlow. Functions are traced to a concrete function, whose ops are translated by a table."""

from .tracing import TensorFlowFrontend

FRONTEND = TensorFlowFrontend()
