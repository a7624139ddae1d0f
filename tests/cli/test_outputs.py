"""No output replaces an input, another output or a stranger's file, and nothing is left behind."""

import ctypes
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest

NO_COMPILER = "--cc", "no-such-compiler"  # so a refusal that names the file came before compiling


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def project(model, artifact, inputs):
    """A model with external data, laid out as in Hugging Face's cache, and files around it."""
    for folder in "blobs", "main":
        os.mkdir(folder)
    loaded = onnx.load(model)
    weight = loaded.graph.initializer[0]
    weight.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight), "w"))
    onnx.save(loaded, "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    for name, blob in ("m.onnx", "a"), ("m.data", "b"):
        shutil.copy(name, f"blobs/{blob}")
        os.symlink(f"../blobs/{blob}", f"main/{name}")
    os.link("m.onnx", "hard.onnx")
    os.symlink("new", "dangling")
    shutil.copy(artifact, "m.pbart")
    Path("ops.txt").write_text("op twice(x[n]) -> y[n]\n    y[i] = 2 * x[i]\n")
    Path("net.h").write_text("/* written by hand */\n")
    Path("00-input.txt").write_text("my notes\n")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("m.onnx -o m.onnx", "'m.onnx': it is the model"),
        ("m.onnx -o blobs/../m.onnx", "same file as 'm.onnx'"),
        ("m.onnx -o hard.onnx", "same file as 'm.onnx'"),
        ("m.onnx -o m.data", "m.data"),
        ("main/m.onnx -o blobs/a", "same file as 'main/m.onnx'"),
        ("main/m.onnx -o main/m.data", "blobs/b"),
        ("m.onnx -o new --save-weights m.onnx", "the model"),
        ("m.onnx -o new --save-weights m.data", "m.data"),
        ("m.onnx -o new --save-weights ./new", "the output of -o"),
        ("m.onnx -o new --save-weights dangling", "the output of -o"),
        ("m.onnx -o ops.txt --ops ops.txt", "ops.txt"),
        ("m.onnx -o b.npy --constant b=b.npy", "b.npy"),
        ("m.onnx -o new --save-weights x.npy --sample x=x.npy", "x.npy"),
        ("m.onnx --emit lib -o libnet.a", "'net.h' exists, and pb did not write it"),
        ("m.onnx --emit lib -o libnew.a --save-weights new.h", "header"),
        ("m.onnx -o absent/new", "'absent/new': No such file"),
        ("m.onnx -o new --save-weights absent/new", "'absent/new': No such file"),
        ("m.onnx -o blobs", "it is a folder"),
        ("m.onnx -o new --dump m.onnx", "Not a directory"),
    ],
)
def test_compiling_refuses_at_once(pb, project, words, cause):
    before = contents()
    assert cause in pb("compile", *words.split(), *NO_COMPILER, status=1).stderr
    assert contents() == before


def test_a_dump_replaces_only_a_dump(pb, project):
    before = contents()
    assert "00-input.txt" in pb("check", "m.onnx", "--dump", ".", status=1).stderr
    assert contents() == before
    for _ in range(2):
        pb("compile", "m.onnx", "-o", "dump/m.pbart", "--dump", "dump")
    before = contents()
    assert "the model" in pb("check", "dump/00-input.txt", "--dump", "dump", status=1).stderr
    assert contents() == before


def test_what_pb_wrote_is_replaced(pb, model):
    for _ in range(2):
        pb("compile", model, "--emit", "lib", "-o", "libnet.a", "--save-weights", "weights")
    pb("compile", model, "-o", os.devnull, "--save-weights", os.devnull)
    assert sorted(os.listdir()) == ["libnet.a", "net.h", "weights"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("run m.pbart --input x=x.npy --input b=1.npy --output-dir .", "same file as '1.npy'"),
        ("run m.pbart --input x=x.npy --input b=b.npy --output-dir blobs", "the artifact"),
        ("bench m.pbart --trace m.pbart", "the artifact"),
        ("bench m.pbart --input x=x.npy --trace x.npy", "an input"),
        ("bench m.pbart --trace absent/trace.json", "No such file"),
    ],
)
def test_running_refuses_at_once(pb, project, words, cause):
    shutil.copy("b.npy", "1.npy")
    os.symlink("../m.pbart", "blobs/1.npy")
    before = contents()
    assert cause in pb(*words.split(), status=1).stderr
    assert contents() == before


def obey_permissions():
    """Root too, once it has started another program."""
    drop_from_bounding_set, overriding = 24, 1
    ctypes.CDLL(None).prctl(drop_from_bounding_set, overriding, 0, 0, 0)


def test_permissions_are_checked_at_once(pb, model):
    os.mkdir("closed", 0o555)
    Path("protected").touch(0o444)
    for path in "closed/m.pbart", "protected":
        words = "compile", model, "-o", path, *NO_COMPILER
        result = pb(*words, status=1, preexec_fn=obey_permissions)
        assert f"'{path}': Permission denied" in result.stderr


def test_stale_outputs_are_mentioned_and_kept(pb, artifact, inputs):
    words = "run", artifact, *inputs, "--output-dir", "out"
    assert pb(*words).stderr == ""
    np.save("out/2.npy", 2)
    assert pb(*words).stderr == "pb: out/2.npy is not from this run\n"
    np.save("out/3.npy", 3)
    assert pb(*words).stderr == "pb: out/2.npy to 3.npy are not from this run\n"
    assert np.load("out/2.npy") == 2


# It stops in its first compilation, with a temporary file of its own, until pb has ended.
STALLING_COMPILER = """#!/bin/sh
case " $* " in *" -c "*)
    mktemp && touch started
    while kill -0 $PPID; do sleep 0.05; done
esac
exec cc "$@"
"""


def end_compilation(build, model, number):
    """Gives what is left in TMPDIR."""
    os.mkdir("temporary")
    Path("stall").write_text(STALLING_COMPILER)
    os.chmod("stall", 0o755)
    words = build / "pb", "compile", model, "-o", "m.pbart", "--cc", "./stall"
    environment = os.environ | {"TMPDIR": os.path.abspath("temporary"), "PB_CACHE": "off"}
    with subprocess.Popen(
        words, env=environment, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        while process.poll() is None and not Path("started").exists():
            time.sleep(0.01)
        process.send_signal(number)
    assert process.returncode == -number
    assert sorted(os.listdir()) == ["stall", "started", "temporary"]
    return list(Path("temporary").iterdir())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_compilation_leaves_nothing(build, model, number):
    assert end_compilation(build, model, number) == []


def test_what_a_killed_compilation_left_goes_a_day_later(pb, build, model):
    (left,) = end_compilation(build, model, signal.SIGKILL)
    environment = {"TMPDIR": os.path.abspath("temporary")}
    pb("compile", model, "-o", "m.pbart", env=environment)
    assert left.exists(), "it may still be in use"
    os.mkdir("temporary/pb-backup")
    for folder in left, "temporary/pb-backup":
        os.utime(folder, (0, 0))
    pb("compile", model, "-o", "m.pbart", env=environment)
    assert os.listdir("temporary") == ["pb-backup"]
