"""Only the C files of src/platform know the operating system, so a port changes only those."""

import re

ISO_C = """assert complex ctype errno fenv float inttypes iso646 limits locale math setjmp signal
    stdalign stdarg stdatomic stdbool stddef stdint stdio stdlib stdnoreturn string tgmath time
    uchar wchar wctype"""
PORTABLE = {f"{name}.h" for name in ISO_C.split()} | {"zlib.h", "cjson/cJSON.h"}
PRIVATE = "platform/descriptor.h"


def sources(root):
    """Kernels are left out: they are compiled for a target, and not for the host."""
    folders = "include", "src", "serialize", "backends"
    found = [path for folder in folders for path in (root / folder).rglob("*.[ch]")]
    return [path for path in found if path.parent.name != "kernels"]


def foreign_includes(root, path):
    places = path.parent, root, root / "include", root / "src", root / "backends"
    for name in re.findall(r'^\s*#\s*include\s*[<"](.+?)[>"]', path.read_text(), re.MULTILINE):
        is_ours = name != PRIVATE and any((place / name).exists() for place in places)
        if name not in PORTABLE and not is_ours:
            yield name


def test_only_the_platform_layer_includes_the_systems_headers(root):
    layer = {*(root / "src/platform").glob("*.c"), root / "src" / PRIVATE}
    found = {path: list(foreign_includes(root, path)) for path in sources(root)}
    assert "linux/futex.h" in found[root / "src/platform/threads.c"]
    assert {path: names for path, names in found.items() if names and path not in layer} == {}


def test_base_includes_no_other_layer(root):
    for path in (root / "src/base").iterdir():
        folders = re.findall(r'#include "(\w+)/', path.read_text())
        assert set(folders) <= {"base"}, path
