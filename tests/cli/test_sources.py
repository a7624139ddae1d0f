"""Models and tensors as people have them: piped, linked, oddly named, or of another kind."""

import gzip
import json
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import safetensors.numpy

KERNEL = """pb graph 1
x = input f32[6]
y = custom x op twice gives f32[6] result 0 sizes [] kernel cpu tasks 6 threads 128 line 1 \
"void kernel(const f32 *x, f32 *y, i64 task) { y[task] = 2 * x[task]; }"
output y
"""


@pytest.mark.parametrize("name", ["model.onnx?download=true", "model.onnx.1", "x.bin", "model"])
def test_native_code_needs_the_format_named(pb, name):
    Path(name).write_text(KERNEL)
    assert "native code" in pb("compile", name, "-o", "m.pbart", status=1).stderr
    assert not Path("m.pbart").exists()


def test_native_code_with_the_format_named(pb):
    for name in "x.bin", "x.txt":
        Path(name).write_text(KERNEL)
    assert "native code" in pb("inspect", "/dev/stdin", input=KERNEL, status=1).stderr
    pb("compile", "x.bin", "-o", "m.pbart", "--model-format", "text")
    pb("compile", "x.txt", "-o", "m.pbart")


def test_pipes(pb, execute, build, model, artifact, inputs):
    def piped(command, path, *flags):
        script = 'pb=$0 command=$1 path=$2; shift 2; "$pb" "$command" <(cat "$path") "$@"'
        return execute("bash", "-c", script, build / "pb", command, path, *flags).stdout

    for path in model, artifact:
        assert piped("inspect", path) == pb("inspect", path).stdout
    assert piped("check", model, *inputs) == pb("check", model, *inputs).stdout


def test_paths_with_equals_signs_and_capitals(pb, model, artifact, inputs, expected):
    for folder in "date=2024", "2024":
        os.mkdir(folder)
        shutil.copy("x.npy", folder)
    Path("date=2024/B.PB").write_bytes(
        onnx.numpy_helper.from_array(np.load("b.npy")).SerializeToString()
    )
    x, b = "x=date=2024/x.npy", "b=date=2024/B.PB"
    pb("run", artifact, "--input", x, "--input", b, "--output-dir", "run")
    pb("compile", model, "-o", "m.pbart", "--constant", b)
    pb("run", "m.pbart", "--input", x, "--output-dir", "fixed")
    for folder in "run", "fixed":
        np.testing.assert_allclose(np.load(f"{folder}/0.npy"), expected, rtol=1e-6)


def test_constants_as_numbers(pb, save_model):
    model = save_model("""g (int64 sr, float16[n] gains, bool[1] on) => (float16[n] y) {
        rate = Cast<to = 10>(sr)
        scaled = Mul(gains, rate)
        y = Where(on, scaled, gains)
    }""")
    flags = "--constant", "gains=0.5, -2e0", "--constant", "on=true", "--constant"
    pb("compile", model, "-o", "m.pbart", *flags, "sr=16000")
    pb("run", "m.pbart", "--output-dir", ".")
    assert np.load("0.npy").tolist() == [8000, -32000]
    assert "the input is i64" in pb("inspect", model, *flags, "sr=0.5", status=1).stderr
    assert "2 number(s)" in pb("inspect", model, *flags, "sr=1,2", status=1).stderr


def test_inputs_as_numbers(pb, save_model):
    model = save_model("""g (uint8 n, float[1, 1] gain, bool on) => (float[1, 1] y) {
        real = Cast<to = 1>(n)
        scaled = Mul(gain, real)
        y = Where(on, scaled, gain)
    }""")
    pb("compile", model, "-o", "m.pbart")
    run = "run", "m.pbart", "--output-dir", ".", "--input", "gain=-.5", "--input", "on=true"
    pb(*run, "--input", "n=200")
    assert np.load("0.npy").tolist() == [[-100]]
    for wrong in "256", "-1", "1.5", "1,2":
        assert "is u8" in pb(*run, "--input", f"n={wrong}", status=1).stderr


@pytest.fixture
def linked(model):
    """Makes a model whose external data is a link to a given path."""

    def linked(target):
        loaded = onnx.load(model)
        weight = loaded.graph.initializer[0]
        weight.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight), "w"))
        os.mkdir("work")
        onnx.save(loaded, "work/m.onnx", save_as_external_data=True, location="w", size_threshold=0)
        os.renames("work/w", target)
        os.symlink(os.path.abspath(target), "work/w")
        return "work/m.onnx"

    return linked


@pytest.mark.parametrize(
    "target",
    [f"cache/files/md5/3f/{'0a9' * 10}", f".git/annex/objects/Xq/7k/MD5E-s24--{'0a' * 16}/data"],
)
def test_external_data_in_a_store(pb, linked, target):
    assert json.loads(pb("inspect", linked(target), "--json").stdout)["weight_bytes"] == 24


def test_external_data_elsewhere_needs_its_folder_named(pb, linked):
    path = linked("disk/weights/w")
    assert "data_folder" in pb("inspect", path, status=1).stderr
    assert "data_folder" in pb("inspect", path, "--data-folder", "work", status=1).stderr
    pb("inspect", path, "--data-folder", "disk")


@pytest.mark.parametrize(
    ("contents", "kind"),
    [
        (gzip.compress(b"model"), "gzip; unpack it"),
        (b'\xef\xbb\xbf{\r\n  "architectures": []}', "JSON"),
        (safetensors.numpy.save({"w": np.ones(2)}), "a safetensors file"),
        (pickle.dumps({}, protocol=4), "pickle"),
        (b"GGUF\3\0\0\0", "GGUF"),
        (b"\x1c\0\0\0TFL3", "TensorFlow Lite"),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_another_kind_of_file_is_named(pb, contents, kind):
    Path("file").write_bytes(contents)
    assert kind in pb("compile", "file", "-o", "m.pbart", status=1).stderr
    assert kind in pb("run", "file", "--output-dir", ".", status=1).stderr
