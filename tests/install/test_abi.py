"""Each folder of tests/abi is what one version published: its declarations and ops, a program that
was written against it, and an artifact that it saved. A released folder never changes. The folder
of the version in pb.h lists all that pb.h has:

    python tests/install/test_abi.py    # writes it anew
"""

import platform
import re
import shlex
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
VERSIONS = sorted((ROOT / "tests/abi").iterdir())


def preprocessed(text):
    flags = ["-E", "-P", "-DPB_NO_OP_HELPERS", "-I", ROOT / "include", "-x", "c", "-"]
    source = f"#include <stddef.h>\n#include <stdint.h>\nSTART\n#include <pb.h>\n{text}"
    output = subprocess.run(
        ["cc", *flags], input=source, capture_output=True, text=True, check=True
    )
    return " ".join(output.stdout.partition("START")[2].split())


def published():
    """One line for each declaration, number and op."""
    row = "#define ROW(form, name, onnx, inputs, results, attributes, summary) " \
          "@ form name inputs results attributes"  # fmt: skip
    header, *ops = preprocessed(f"PB_SYMBOLIC\n{row}\nPB_OPS(ROW)").split(" @ ")
    header = header.replace('__attribute__((visibility("default"))) ', "")
    *declarations, symbolic = re.split(r"(?<=;) (?![^{]*\})", header)
    lines = [f"#define PB_SYMBOLIC {symbolic}"]
    for each in declarations:
        numbers = re.findall(r"\w+ = \d+", each) if each.startswith("enum") else None
        lines += [f"enum {{ {number} }};" for number in numbers] if numbers else [each]
    return lines + [f"// {op}" for op in ops]


def current_list():
    version = re.search(r'PB_VERSION "(\d+\.\d+)', (ROOT / "include/pb.h").read_text())[1]
    return ROOT / "tests/abi" / version / "published.txt"


def test_all_that_is_published_is_listed():
    assert published() == current_list().read_text().splitlines()


@pytest.mark.parametrize("version", VERSIONS, ids=lambda folder: folder.name)
def test_all_that_was_published_still_is(version):
    """An op may gain attributes at its end."""
    now = published()
    for line in (version / "published.txt").read_text().splitlines():
        assert any(each.startswith(line.removesuffix('"')) for each in now), line


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the artifacts hold x86 code")
@pytest.mark.parametrize("version", VERSIONS, ids=lambda folder: folder.name)
def test_its_program_and_artifact_still_work(execute, installed, version, tmp_path):
    """The program is built with its own version's declarations, and then with today's."""
    declarations = (version / "published.txt").read_text()
    (tmp_path / "pb.h").write_text(f"#include <stddef.h>\n#include <stdint.h>\n{declarations}")
    flags = shlex.split(execute("pkg-config", "--cflags", "--libs", "pb", env=installed).stdout)
    for own in ["-I", tmp_path], []:
        execute("cc", "-Werror", *own, version / "program.c", *flags, "-o", tmp_path / "program")
        printed = execute(tmp_path / "program", version / "model.pbart").stdout
        assert printed == (version / "printed.txt").read_text()


if __name__ == "__main__":
    current_list().write_text("\n".join(published()) + "\n")
