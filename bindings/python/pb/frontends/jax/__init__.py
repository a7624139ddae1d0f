"""JAX. Functions are traced to a jaxpr, whose primitives are translated by a table."""

from .tracing import JaxFrontend

FRONTEND = JaxFrontend()
