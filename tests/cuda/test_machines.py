"""Which code each NVIDIA GPU, driver and NVRTC gets. All three are emulated."""

import json
import shutil
import sys

import pytest

MODEL = "pb graph 1\nx = input f32[9]\ny = exp x\noutput y\n"


@pytest.fixture
def machine(emulated_gpu, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.txt").write_text(MODEL)
    return emulated_gpu | {"PB_HIPRTC_LIBRARY": "absent.so"}


def targets_of(pb, artifact):
    described = json.loads(pb("inspect", artifact, "--json").stdout)["targets"]
    return {target["name"]: target for target in described}


# The product's best tiles on sm_80 take more shared memory than sm_86 has. It is only loaded.
ON_EACH_GPU = """
import os, sys, pb
graph = pb.Graph()
graph.output("y", graph.input("x", "f16", [1024, 768]) @ graph.input("w", "f16", [768, 3072]))
program = pb.compile(graph, target=sys.argv[1].split())
for architecture in sys.argv[2:]:
    os.environ["PB_EMULATOR_ARCHITECTURE"] = architecture
    context = program.context()
    print(context.device, context.passed_over)
"""


@pytest.fixture
def contexts_of(execute, root, build, machine):
    def contexts_of(targets, *architectures):
        package = {
            "PYTHONPATH": str(root / "bindings/python"),
            "PB_LIBRARY": str(build / "libpb.so"),
        }
        command = sys.executable, "-c", ON_EACH_GPU, targets, *architectures
        return [x.strip() for x in execute(*command, env=machine | package).stdout.splitlines()]

    return contexts_of


def test_portable_loads_on_every_gpu(contexts_of):
    numbers = 75, 80, 86, 87, 89, 90, 100, 101, 103, 110, 120, 121, 130
    assert contexts_of("portable", *(f"sm_{n}" for n in numbers)) == ["cuda:0"] * len(numbers)


def test_code_that_does_not_load_gives_way_to_the_next(contexts_of):
    (found,) = contexts_of("cpu cuda:sm_80 cuda:compute_80", "sm_86")
    assert found.startswith("cuda:0 cuda:0: loading cuda:sm_80:") and "shared memory" in found


@pytest.mark.parametrize(
    ("code", "gpu"), [("sm_80", "sm_87"), ("sm_87", "sm_89"), ("sm_100", "sm_101")]
)
def test_jetsons_and_desktops_share_no_machine_code(pb, machine, code, gpu):
    pb("compile", "model.txt", "-o", "m.pbart", "--target", f"cuda:{code}", env=machine)
    refusal = pb("bench", "m.pbart", env=machine | {"PB_EMULATOR_ARCHITECTURE": gpu}, status=1)
    assert f"needs the target cuda:{gpu}" in refusal.stderr


def test_portable_holds_what_an_old_nvrtc_knows(pb, machine):
    old = machine | {"PB_EMULATOR_NVRTC": "12060"}
    pb("compile", "model.txt", "-o", "m.pbart", "--target", "portable", env=old)
    drivers = {name: x["minimum_driver"] for name, x in targets_of(pb, "m.pbart").items()}
    assert drivers["cuda:sm_90"] == 12000 and drivers["cuda:compute_80"] == 12060
    assert "cuda:sm_100" not in drivers


def test_ptx_needs_a_driver_as_new_as_its_nvrtc(pb, machine):
    machine |= {"PB_EMULATOR_NVRTC": "12090", "PB_EMULATOR_DRIVER": "12040"}
    pb("check", "model.txt", "--target", "cuda:sm_80", env=machine)
    refusal = pb("check", "model.txt", "--target", "cuda:compute_80", env=machine, status=1)
    assert "cuda:compute_80 needs 12090 or later" in refusal.stderr


def test_fp8_needs_no_new_nvrtc(pb, machine):
    import numpy as np
    import onnx

    text = """<ir_version: 9, opset_import: ["": 20]>
        g (float[64, 64] x) => (float[64, 64] y) { y = MatMul(x, w) }"""
    model = onnx.parser.parse_model(text)
    x = np.random.default_rng(0).standard_normal((64, 64), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(x, "w"))
    onnx.save(model, "model.onnx")
    np.save("x.npy", x)
    flags = "--target", "cuda", "--precision", "f16", "--quantize", "fp8", "--sample", "x=x.npy"
    machine |= {"PB_EMULATOR_NVRTC": "12010", "PB_EMULATOR_ARCHITECTURE": "sm_89"}
    pb("compile", "model.onnx", "-o", "m.pbart", *flags, env=machine)
    pb("run", "m.pbart", "--input", "x=x.npy", "--output-dir", "out", env=machine)
    assert np.linalg.norm(np.load("out/0.npy") - x @ x) < 0.06 * np.linalg.norm(x @ x)


@pytest.mark.parametrize(
    ("driver", "target", "nvrtc"),
    [("12040", "cuda", "12.0"), ("13000", "cuda", "13.0"), ("12040", "cuda:sm_120", "13.0")],
)
def test_the_driver_decides_between_two_nvrtcs(pb, machine, tmp_path, driver, target, nvrtc):
    for major in 12, 13:
        shutil.copy(machine["PB_NVRTC_LIBRARY"], f"libnvrtc.so.{major}")
    machine |= {
        "PB_NVRTC_LIBRARY": "",
        "LD_LIBRARY_PATH": str(tmp_path),
        "PB_EMULATOR_DRIVER": driver,
    }
    pb("compile", "model.txt", "-o", "m.pbart", "--target", target, env=machine)
    assert [x["toolchain"] for x in targets_of(pb, "m.pbart").values()] == [f"NVRTC {nvrtc}"]


def test_cuda_builds_nothing_that_this_driver_would_refuse(pb, machine):
    command = "compile", "model.txt", "-o", "m.pbart", "--target", "cuda"
    refusal = pb(*command, env=machine | {"PB_EMULATOR_DRIVER": "12040"}, status=1)
    assert "install NVRTC 12" in refusal.stderr


PRODUCT = """pb graph 1
x = input f16[512, 512]
w = input f16[512, 512]
y = contract x, w
output y
"""


def test_cuda_plans_for_the_gpu_at_hand_and_a_name_for_the_usual_one(pb, machine, tmp_path):
    (tmp_path / "product.txt").write_text(PRODUCT)

    def launches(target, multiprocessors):
        gpu = {"PB_EMULATOR_ARCHITECTURE": "sm_89", "PB_EMULATOR_MULTIPROCESSORS": multiprocessors}
        pb(
            "compile",
            "product.txt",
            "-o",
            "m.pbart",
            "--target",
            target,
            "--dump",
            "dump",
            env=machine | gpu,
        )
        return (tmp_path / "dump/cuda-sm_89/launches-0.txt").read_text()

    rtx_4090 = launches("cuda:sm_89", "24")
    assert launches("cuda", "128") == rtx_4090
    assert launches("cuda", "24") != rtx_4090


@pytest.mark.parametrize("multiprocessors", ["1", "7"])
def test_a_hopper_with_fewer_multiprocessors_than_a_cluster_has(
    pb, machine, tmp_path, multiprocessors
):
    (tmp_path / "product.txt").write_text(PRODUCT.replace("x = input f16[512", "x = input f16[64"))
    gpu = {"PB_EMULATOR_ARCHITECTURE": "sm_90", "PB_EMULATOR_MULTIPROCESSORS": multiprocessors}
    pb("check", "product.txt", "--target", "cuda", env=machine | gpu)
