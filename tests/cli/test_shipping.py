"""One portable artifact, on machines that have all sorts of drivers."""

import json

import numpy as np
import pytest

WIDTH = 1024


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    import onnx

    made = tmp_path_factory.mktemp("shipping")
    text = f"""<ir_version: 9, opset_import: ["": 20]>
        g (float[8, {WIDTH}] x) => (float[8, {WIDTH}] y) {{ y = MatMul(x, w) }}"""
    model = onnx.parser.parse_model(text)
    w = np.random.default_rng(0).standard_normal((WIDTH, WIDTH), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(w, "w"))
    onnx.save(model, made / "model.onnx")
    np.save(made / "x.npy", np.eye(8, WIDTH, dtype=np.float32))
    np.save(made / "y.npy", w[:8])
    return made


@pytest.fixture(scope="module")
def pb(build, execute, folder):
    return lambda *words, **options: execute(build / "pb", *words, cwd=folder, **options)


def test_portable_stores_its_weights_once_with_nvrtc_12(pb, folder, nvrtc_12):
    pb("compile", "model.onnx", "-o", "all.pbart", "--target", "portable", env=nvrtc_12)
    targets = json.loads(pb("inspect", "all.pbart", "--json").stdout)["targets"]
    assert {"cpu:x86-64-v2", "cuda:sm_75", "cuda:sm_90"} <= {target["name"] for target in targets}
    drivers = {each["name"]: each["minimum_driver"] for each in targets if "cuda" in each["name"]}
    (ptx,) = (each for each in targets if each["name"] == "cuda:compute_80")
    assert drivers.pop(ptx["name"]) == 12000 + 10 * int(ptx["toolchain"].partition(".")[2])
    assert set(drivers.values()) == {12000}
    assert (folder / "all.pbart").stat().st_size < 1.2 * WIDTH * WIDTH * 4


@pytest.fixture(scope="module")
def artifact(pb, emulated_gpu):
    targets = "--target", "cpu", "--target", "cuda:sm_80", "--weights", "unpacked"
    pb("compile", "model.onnx", "-o", "both.pbart", *targets, env=emulated_gpu)
    return "both.pbart"


@pytest.mark.parametrize(
    ("machine", "words"),
    [
        ({"PB_CUDA_LIBRARY": "absent.so"}, "driver was not found"),
        ({"PB_EMULATOR_DRIVER": "11080"}, "update it"),
        ({"PB_EMULATOR_MEMORY": "100000"}, "out of memory"),
        ({"PB_EMULATOR_POISONED": "1"}, "illegal memory access"),
    ],
)
def test_auto_ends_at_the_cpu(pb, folder, artifact, emulated_gpu, machine, words):
    run = "run", artifact, "--input", "x=x.npy", "--output-dir", "out"
    environment = emulated_gpu | machine
    assert words in pb(*run, "--device", "cuda", env=environment, status=1).stderr
    pb(*run, env=environment | {"PATH": "", "TMPDIR": "/absent", "HOME": "/absent"})
    np.testing.assert_array_equal(np.load(folder / "out/0.npy"), np.load(folder / "y.npy"))
