"""The pb command that the package carries."""

import os
import sys

from . import _nvrtc
from ._library import NATIVE_FOLDER


def main() -> None:
    if path := _nvrtc.find():
        os.environ["PB_NVRTC_LIBRARY"] = str(path)
    os.execv(NATIVE_FOLDER / "pb", ["pb", *sys.argv[1:]])


if __name__ == "__main__":
    main()
