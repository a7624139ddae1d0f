"""A failure names its cause and the way out, and leaves any existing output whole.

Under AddressSanitizer, a leak or a stray access on the way changes the exit status.
"""

import json
import os
import re
import resource
import signal
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def refused(pb):
    """Checks that the command fails with all the patterns in its message, and writes nothing."""

    def refused(words, *patterns, status=1, **options):
        for name in "out.pbart", "0.npy":
            Path(name).write_text("precious")
        before = set(os.listdir())
        result = pb(*words, status=status, **options)
        assert result.stdout == ""
        assert result.stderr.startswith("pb: ")
        for pattern in patterns:
            assert re.search(pattern, result.stderr), result.stderr
        assert set(os.listdir()) == before
        assert Path("out.pbart").read_text() == Path("0.npy").read_text() == "precious"

    return refused


def compiling(model, *flags):
    return ["compile", model, "-o", "out.pbart", *flags]


def running(artifact, *flags):
    return ["run", artifact, "--output-dir", ".", *flags]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("", "give a command: compile, run"),
        ("compyle m", 'no command "compyle"'),
        ("compile -o out.pbart", "MODEL is missing"),
        ("compile m", "-o is missing"),
        ("compile m -o", "-o needs a value"),
        ("compile m n -o out.pbart", '"n" is one argument too many'),
        ("compile m -o out.pbart --fast", "no flag --fast"),
        ("compile m -o out.pbart --save_weights w", "did you mean --save-weights"),
        ("compile m -o out.pbart --shape 1x3", "--shape takes INPUT="),
        ("run a", "--output-dir is missing"),
        ("run a --output-dir . --input x.npy", "--input takes NAME=FILE"),
        ("bench a --json=yes", "takes no value"),
        ("inspect a --json --dot", "either"),
        ("devices all", "too many"),
    ],
)
def test_a_wrong_call(refused, call, words):
    refused(call.split(), words, status=2)


@pytest.mark.parametrize(
    ("flags", "patterns"),
    [
        ("--target tpu", ["tpu", "cpu"]),
        ("--target cpu,precission=f16", ["precission", "precision"]),
        ("--precision f12", ["f12", "f16"]),
        ("--shape q=1x3", ["q", "x"]),
        ("--shape x=1x4", ["x", "4", "3"]),
        ("--dim batch=9:4:1", ["batch"]),
        ("--dim bach=4", ["bach", "batch"]),
        ("--constant b=absent.npy", ["absent.npy", "No such file"]),
        ("--cc no-such-compiler", ["no-such-compiler", "cc"]),
    ],
)
def test_a_wrong_option(refused, model, flags, patterns):
    refused(compiling(model, *flags.split()), *patterns)


@pytest.mark.parametrize(
    ("inputs", "body", "patterns"),
    [
        ("float[2, 3] a, float[4, 5] b", "[head] y = MatMul(a, b)", ["head", "3", "4"]),
        ("float[2] a, int64[2] b", "[head] y = Add(a, b)", ["head", "f32", "i64"]),
        ("float[2] a", "t = Frobnicate(a) y = Twiddle(t)", ["Frobnicate", "Twiddle"]),
    ],
)
def test_a_wrong_model(refused, save_model, inputs, body, patterns):
    refused(compiling(save_model(f"g ({inputs}) => (float[] y) {{ {body} }}")), *patterns)


def test_a_missing_file(refused, artifact):
    refused(compiling("absent.onnx"), "absent.onnx", "No such file")
    refused(running("absent.pbart"), "absent.pbart", "No such file")
    refused(["inspect", "absent"], "absent", "No such file")
    refused(running(artifact, "--input", "x=absent.npy"), "absent.npy", "No such file")


def test_a_cut_model(refused, model):
    Path("cut.onnx").write_bytes(model.read_bytes()[:-40])
    refused(compiling("cut.onnx"), "cut.onnx", "cut")


def test_a_model_in_place_of_an_artifact_and_the_reverse(refused, model, artifact):
    refused(running(model), model.name, "pb compile")
    refused(compiling(artifact), artifact.name, "artifact")
    refused(["inspect", artifact, "--dot"], "give --dot the model")


@pytest.mark.parametrize("share", [0.001, 0.02, 0.3, 0.7, 0.9999])
def test_a_cut_or_altered_artifact(refused, artifact, inputs, share):
    contents = bytearray(artifact.read_bytes())
    position = int(share * len(contents))
    Path("cut.pbart").write_bytes(contents[:position])
    contents[position] ^= 0x10
    Path("altered.pbart").write_bytes(contents)
    for name in "cut.pbart", "altered.pbart":
        refused(running(name, *inputs), name, "again|artifact")
        refused(["inspect", name], name, "again|artifact")


def test_wrong_inputs(refused, artifact, inputs):
    refused(running(artifact, "--input", "x=x.npy"), '"b" .*missing', "--input b=FILE")
    refused(running(artifact, *inputs, "--input", "z=x.npy"), 'no input "z"', '"x", "b"')
    refused(running(artifact, *inputs, "--input", "x=x.npy"), "twice", status=2)
    refused(running(artifact, *inputs, "--entry", "decode"), "decode", '"main"')
    refused(running(artifact, *inputs, "--threads", "many"), "threads", "many")
    refused(running(artifact, *inputs, "--device", "tpu"), "tpu", "cpu")
    np.save("x.npy", np.zeros((17, 3), np.float32))
    refused(running(artifact, *inputs), "x.npy", "batch", "17", "16")


def test_an_index_out_of_range(pb, refused, save_model):
    model = save_model("""g (int64[1] i) => (float[1] y) <float[2] table = {1, 2}> {
        [lookup] y = Gather(table, i)
    }""")
    pb("compile", model, "-o", "m.pbart")
    np.save("i.npy", [2])
    refused(running("m.pbart", "--input", "i=i.npy"), "lookup", "index")


def test_no_c_compiler(refused, model, monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    refused(compiling(model), "compiler", "[Ii]nstall", env={"PATH": "/nowhere"})


def test_no_nvrtc(refused, model):
    environment = {"PB_NVRTC_LIBRARY": "/nowhere/libnvrtc.so"}
    refused(
        compiling(model, "--target", "cuda:sm_90"), "NVRTC", "PB_NVRTC_LIBRARY", env=environment
    )


def test_no_driver(pb, refused, model, artifact, inputs):
    if any(device["name"] == "cuda:0" for device in json.loads(pb("devices", "--json").stdout)):
        pytest.skip("this machine has an NVIDIA GPU")
    refused(running(artifact, *inputs, "--device", "cuda:0"), "driver|GPU")
    refused(compiling(model, "--target", "cuda"), "driver|GPU", "cuda:sm_")


def limit_files_to_a_megabyte():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))


def test_an_output_that_cannot_be_written(pb, refused, model, artifact, inputs):
    refused(["compile", model, "-o", "absent/m.pbart"], "absent/m.pbart", "No such file")
    refused(["run", artifact, *inputs, "--output-dir", "x.npy"], "x.npy", "Not a directory")
    np.save("x.npy", np.zeros((2**18, 3), np.float32))
    pb("compile", model, "-o", "large.pbart", "--dim", f"batch={2**18}")
    refused(running("large.pbart", *inputs), "too large", preexec_fn=limit_files_to_a_megabyte)
