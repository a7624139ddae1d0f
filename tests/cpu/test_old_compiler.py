"""A C compiler that is older than the names of the x86 levels, and than the processor."""

import json
import platform

import pytest

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the levels are x86's")

# It refuses what gcc 10 does not know, and here AVX-512's dot products too, so that more
# processors are newer than it.
OLD_GCC = """#!/bin/sh
for flag; do
    case $flag in
    -march=x86-64-v* | -m*vnni | -mamx*)
        echo "gcc: error: unrecognized command-line option '$flag'" >&2
        exit 1
    esac
done
exec gcc "$@"
"""


@pytest.fixture
def old(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.txt").write_text("pb graph 1\nx = input f32[9]\ny = exp x\noutput y\n")
    (tmp_path / "old-gcc").write_text(OLD_GCC)
    (tmp_path / "old-gcc").chmod(0o700)
    return {"CC": str(tmp_path / "old-gcc")}


def test_it_builds_every_level(pb, old):
    levels = [word for n in (2, 3, 4) for word in ("--target", f"cpu:x86-64-v{n}")]
    pb("compile", "model.txt", "-o", "m.pbart", *levels, env=old)
    assert len(json.loads(pb("inspect", "m.pbart", "--json").stdout)["targets"]) == 3


def test_cpu_is_the_best_level_that_it_knows(pb, old):
    pb("check", "model.txt", "--target", "cpu", env=old)


def test_a_level_that_it_lacks_is_blamed_on_its_age(pb, old):
    command = "compile", "model.txt", "-o", "m.pbart", "--target", "cpu:x86-64-v3-vnni"
    complaint = pb(*command, env=old, status=1).stderr
    assert "too old" in complaint and "install gcc" not in complaint
