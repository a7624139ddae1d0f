"""Finding NVRTC where NVIDIA's wheels put it, which is not on the loader's path."""

import ctypes
import importlib.util
import os
from pathlib import Path

_PLACES = ("cu13/lib/libnvrtc.so.13", "cuda_nvrtc/lib/libnvrtc.so.12")


def find() -> Path | None:
    """None if there is no such wheel, or the user has named a library."""
    spec = None if os.environ.get("PB_NVRTC_LIBRARY") else importlib.util.find_spec("nvidia")
    folders = list(spec.submodule_search_locations or ()) if spec else []
    paths = (Path(folder, place) for place in _PLACES for folder in folders)
    return next((path for path in paths if path.exists()), None)


def preload() -> None:
    """Once it is loaded, the library's search finds it by name."""
    if path := find():
        ctypes.CDLL(str(path))
