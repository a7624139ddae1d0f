"""The package is tested from its source, on the build's library."""

import os
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("PB_BUILD", ROOT / "build")).resolve()
os.environ["PB_LIBRARY"] = str(BUILD / "libpb.so")
os.environ["PYTHONPATH"] = os.pathsep.join([str(ROOT / "bindings/python"), *sys.path])
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.setdefault("KERAS_BACKEND", "tensorflow")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
sys.path.insert(0, str(ROOT / "bindings/python"))


@pytest.fixture(scope="session")
def python(execute):
    """Runs source in a process of its own."""
    return lambda source, **options: execute(sys.executable, "-c", source, **options)
