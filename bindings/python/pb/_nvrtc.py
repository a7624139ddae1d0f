"""Finding NVRTC where NVIDIA's wheels put it, which is not on the loader's path."""

import ctypes
import importlib.util
import os
from pathlib import Path

_PLACES = ("cu13/lib/libnvrtc.so.13", "cuda_nvrtc/lib/libnvrtc.so.12")


def find() -> list[Path]:
    """Each version's, since the library picks one by the driver. None if the user has named one."""
    spec = None if os.environ.get("PB_NVRTC_LIBRARY") else importlib.util.find_spec("nvidia")
    folders = list(spec.submodule_search_locations or ()) if spec else []
    found = ([path for x in folders if (path := Path(x, place)).exists()] for place in _PLACES)
    return [paths[0] for paths in found if paths]


def preload() -> None:
    """Once they are loaded, the library's search finds them by name."""
    for path in find():
        ctypes.CDLL(str(path))
