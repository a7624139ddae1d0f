"""Each folder of tests/abi is what one version published: its declarations and ops, a program that
was written against it, the artifacts and variables that it saved, and a model in its text form. A
released folder never changes. Until its release, the version in pb.h has only the list of all that
pb.h declares:

    python tests/install/test_abi.py    # writes it anew
"""

import json
import platform
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
VERSIONS = sorted((ROOT / "tests/abi").iterdir())
RELEASES = [folder for folder in VERSIONS if (folder / "model.pbart").exists()]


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
@pytest.mark.parametrize("version", RELEASES, ids=lambda folder: folder.name)
def test_its_program_and_artifact_still_work(execute, installed, version, tmp_path):
    """The program is built with its own version's declarations, and then with today's."""
    declarations = (version / "published.txt").read_text()
    (tmp_path / "pb.h").write_text(f"#include <stddef.h>\n#include <stdint.h>\n{declarations}")
    flags = shlex.split(execute("pkg-config", "--cflags", "--libs", "pb", env=installed).stdout)
    for own in ["-I", tmp_path], []:
        execute("cc", "-Werror", *own, version / "program.c", *flags, "-o", tmp_path / "program")
        files = version / "model.pbart", version / "variables.safetensors"
        assert execute(tmp_path / "program", *files).stdout == (version / "printed.txt").read_text()


@pytest.mark.parametrize("version", RELEASES, ids=lambda folder: folder.name)
def test_its_text_form_means_the_same(pb, version, tmp_path):
    pb("compile", version / "model.txt", "-o", tmp_path / "m.pbart")
    listed = pb("run", tmp_path / "m.pbart", "--output-dir", tmp_path).stdout.splitlines()
    results = [str(np.load(tmp_path / f"{i}.npy").tolist()) for i in range(len(listed))]
    assert results == (version / "results.txt").read_text().splitlines()


@pytest.mark.parametrize("version", RELEASES, ids=lambda folder: folder.name)
def test_its_artifact_for_gpus_still_opens(pb, version, tmp_path):
    """It multiplies two f16 matrices of 1,024 by 1,024."""
    targets = json.loads(pb("inspect", version / "gpus.pbart", "--json").stdout)["targets"]
    assert {each["name"] for each in targets} == {"cuda:sm_90", "cuda:compute_75", "hip:gfx942"}
    if "cuda:0" not in pb("devices").stdout:
        pytest.skip("it opens, but running it needs a GPU")
    x = np.random.default_rng(0).integers(-2, 3, (1024, 1024)).astype(np.float32)
    np.save(tmp_path / "x.npy", x.astype(np.float16))
    inputs = "--input", f"a={tmp_path}/x.npy", "--input", f"b={tmp_path}/x.npy"
    pb("run", version / "gpus.pbart", *inputs, "--output-dir", tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "0.npy"), x @ x)


if __name__ == "__main__":
    current_list().write_text("\n".join(published()) + "\n")
