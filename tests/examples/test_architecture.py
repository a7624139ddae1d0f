"""Holds docs/architecture.md and docs/extending.md to the source tree and to the compiler."""

import platform
import re
import shlex
import sys

import pytest

APPLIES_THE_PASS = """
#include <stdio.h>

int main(void) {
    pb_graph *g = pb_graph_create();
    pb_value x = pb_input(g, "x", PB_F32, (pb_dim[]){4}, 1);
    pb_value negated = pb_op(g, "neg", &x, 1, NULL, NULL, 0);
    pb_output(g, "y", pb_op(g, "abs", &negated, 1, NULL, NULL, 0));
    char *text;
    return pb_graph_describe(pb_drop_signs(g), "text", &text) || puts(text) < 0;
}
"""


@pytest.fixture(scope="module")
def page(root):
    return (root / "docs/architecture.md").read_text() + (root / "docs/extending.md").read_text()


def test_every_path_exists(root, page):
    paths = re.findall(r"`((?:src|backends|bindings|include|tests)/[^`]+)`", page)
    assert paths
    assert [path for path in paths if not any(root.glob(path))] == []


def test_every_folder_has_a_row(root, page):
    rows = dict(re.findall(r"^\| `(src/\w+)` \|.*\| ?(.*?) ?\|$", page, re.M))
    assert set(rows) == {f"src/{folder.name}" for folder in (root / "src").iterdir()}
    for folder, starts in rows.items():
        for name in re.findall(r"`(.*?)`", starts):
            assert (root / folder / name).exists()


def test_excerpts_are_the_source(root, page):
    excerpts = re.findall(r"^/\* (\S+) \*/\n(.*?)\n(?:\n|```)", page, re.M | re.S)
    assert excerpts
    for path, excerpt in excerpts:
        assert excerpt in (root / path).read_text()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the page compiles for x86")
def test_the_dumps_are_real(pb, execute, page, tmp_path):
    execute(sys.executable, "-c", re.search(r"```python\n(.*?)```", page, re.S)[1], cwd=tmp_path)
    pb(*shlex.split(re.search(r"^pb (compile .*)", page, re.M)[1]), cwd=tmp_path)
    excerpts = re.findall(r"^(?:#|//) (dump/\S+)\n(.*?)```", page, re.M | re.S)
    assert len(excerpts) == 8
    for pattern, excerpt in excerpts:
        (path,) = tmp_path.glob(pattern)
        assert excerpt in path.read_text()


def test_the_pass_works(root, build, execute, page, tmp_path):
    source = re.search(r"```c\n(#include.*?)```", page, re.S)[1]
    (tmp_path / "main.c").write_text(source + APPLIES_THE_PASS)
    flags = ["-Wall", "-Werror", "-DPB_NO_OP_HELPERS", f"-I{root}/include", f"-I{root}/src"]
    libraries = [build / "libpb.a", "-lcjson", "-lz", "-lm", "-ldl", "-pthread"]
    execute("cc", *flags, "main.c", *libraries, cwd=tmp_path)
    assert "= abs x" in execute("./a.out", cwd=tmp_path).stdout
