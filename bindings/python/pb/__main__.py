"""The pb command that the package carries."""

import os
import sys

from . import _nvrtc
from ._library import NATIVE_FOLDER


def main() -> None:
    if folders := [str(path.parent) for path in _nvrtc.find()]:
        searched = filter(None, [*folders, os.environ.get("LD_LIBRARY_PATH")])
        os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(searched)
    os.execv(NATIVE_FOLDER / "pb", ["pb", *sys.argv[1:]])


if __name__ == "__main__":
    main()
