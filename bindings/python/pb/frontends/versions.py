"""The releases of each framework that pb works with.

There is no newest one: an op or an argument that a later release adds is refused by name.
"""

import importlib
import re

from pb._library import unsupported

# By the name of its package: what a framework is called, and its oldest supported release.
OLDEST = {
    "torch": ("PyTorch", "2.10"),
    "jax": ("JAX", "0.4.38"),
    "tensorflow": ("TensorFlow", "2.14"),
}


def _release(version: str) -> list[int]:
    """The leading numbers, so that "2.10.0a0+git" counts as 2.10.0."""
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


def require_supported(package: str) -> None:
    """Imports a framework, and fails if it is too old."""
    title, oldest = OLDEST[package]
    installed = str(importlib.import_module(package).__version__)
    if _release(installed) < _release(oldest):
        raise unsupported(f"pb needs {title} {oldest} or later, but {installed} is installed")
