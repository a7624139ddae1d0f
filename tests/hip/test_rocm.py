"""What the real ROCm can show without a GPU: its headers, its compiler, and its errors."""

import importlib.util
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

import suite
from case import Case

EVERYTHING = bool(os.environ.get("PB_TEST_ALL"))
ROCM = Path(os.environ.get("ROCM_PATH", "/opt/rocm"))
LDS_BYTES = 64 * 1024
MATRIX_INSTRUCTIONS = {
    "gfx906": None,
    "gfx90a": "v_mfma",
    "gfx942": "v_mfma",
    "gfx1030": None,
    "gfx1032": None,
    "gfx1100": "v_wmma",
    "gfx1201": "v_wmma",
}
# Unless everything is asked for, each architecture takes one workload.
QUICK_WORKLOADS = {
    "minilm-b1": ["gfx942", "gfx1032"],
    "attention-causal": ["gfx90a", "gfx1030", "gfx1201"],
    "conv3x3": ["gfx906", "gfx1100"],
}
AS_WRITTEN, NARROWED = "", ",precision=f16"
# Likewise, each takes only these conformance cases, at these precisions.
QUICK_CASES = {
    "gfx906": ("attention/odd attention/wide attention/causal", [AS_WRITTEN]),
    "gfx90a": ("conv/3x3 conv/1x1", [AS_WRITTEN]),
    "gfx942": ("matmul/ bytes/signed", [AS_WRITTEN]),
    "gfx1030": ("reduce/", [AS_WRITTEN, NARROWED]),
    "gfx1032": ("norm/ sort/", [AS_WRITTEN, NARROWED]),
    "gfx1100": ("attention/plain attention/decoding attention/masked", [NARROWED]),
    "gfx1201": ("random/000", [NARROWED]),
}

needs_rocm = pytest.mark.skipif(
    not any(ROCM.glob("lib/libhiprtc.so.[67]")), reason=f"no ROCm 6 or 7 in {ROCM}; set ROCM_PATH"
)
needs_llvm = pytest.mark.skipif(not shutil.which("llvm-objdump-19"), reason="it needs LLVM 19")


def header_folders(build):
    """conda-forge's ROCm lacks HIP's headers. Triton carries ROCm 7's, and Debian has hiprtc's."""
    triton = importlib.util.find_spec("triton")
    carried = [Path(triton.origin).parent / "backends/amd/include"] if triton else []
    return [ROCM / "include", *carried, build / "hip-headers/usr/include"]


@pytest.mark.parametrize(
    ("part", "header"),
    [
        ("RUNTIME", "hip/hip_runtime_api.h"),
        ("HIPRTC", "hip/hiprtc.h"),
        ("COMGR", "amd_comgr/amd_comgr.h"),
    ],
)
def test_declarations_agree_with_amds_headers(execute, root, build, part, header):
    folder = next((each for each in header_folders(build) if (each / header).exists()), None)
    if not folder:
        pytest.skip(f"{header} is not installed")
    flags = "-std=c++17", "-fsyntax-only", f"-D{part}", "-isystem", folder
    includes = "-I", root / "include", "-I", root / "backends"
    execute("c++", *flags, *includes, root / "tests/hip/declarations.cpp")


@pytest.fixture
def model(tmp_path):
    (tmp_path / "model.txt").write_text("pb graph 1\nx = input f32[9]\ny = exp x\noutput y\n")
    return tmp_path / "model.txt"


@needs_rocm
@pytest.mark.skipif(Path("/dev/kfd").exists(), reason="this machine has an AMD GPU")
def test_no_device_is_an_error(pb, model):
    """It is found only after every symbol has been bound."""
    artifact = model.with_suffix(".pbart")
    assert (
        "finds no GPU" in pb("compile", model, "-o", artifact, "--target", "hip", status=1).stderr
    )
    pb("compile", model, "-o", artifact, "--target", "hip:gfx1031")
    assert "finds no GPU" in pb("bench", artifact, status=1).stderr


@needs_rocm
def test_what_would_end_hiprtc_is_an_error(pb, model):
    command = "compile", model, "-o", model.with_suffix(".pbart"), "--target"
    assert "cannot compile for gfx1039" in pb(*command, "hip:gfx1039", status=1).stderr
    environment = {"TMPDIR": "/absent", "PB_CACHE": "off"}
    assert "TMPDIR" in pb(*command, "hip:gfx942", env=environment, status=1).stderr


@needs_rocm
def test_the_same_model_gives_the_same_bytes(pb, model):
    artifacts = [model.with_name(name) for name in "ab"]
    for artifact in artifacts:
        pb("compile", model, "-o", artifact, "--target", "hip:gfx1100", env={"PB_CACHE": "off"})
    assert artifacts[0].read_bytes() == artifacts[1].read_bytes()


@pytest.mark.parametrize("version", ["60032831", "60241134", "60342134", "60443484", "70125424"])
def test_each_emulated_release_compiles(pb, place, model, version):
    """How hiprtc's own header is left out depends on the release."""
    _, environment = place("gfx90a")
    environment |= {"PB_EMULATOR_HIP_VERSION": version, "PB_CACHE": "off"}
    pb("check", model, "--target", "hip", env=environment)


def check_kernels(execute, folder, architecture):
    """Those of a dump. It gives how many use the matrix units."""
    objects = sorted(folder.rglob("*.hsaco"))
    assert objects
    multiplying = 0
    for code in objects:
        source = code.with_suffix(".hip").read_text()
        constants = dict(re.findall(r"^#define (\w+) (\d+)$", source, re.M))
        notes = execute("llvm-readelf-19", "--notes", code).stdout
        facts = dict(re.findall(r"\.(\w+): +(\d+)$", notes, re.M))
        assert facts["private_segment_fixed_size"] == facts["vgpr_spill_count"] == "0", code
        assert int(facts["group_segment_fixed_size"]) + int(constants["SHARED_BYTES"]) <= LDS_BYTES
        assert f"WARP_SIZE = {facts['wavefront_size']};" in source
        is_plain = "#define PRODUCTS plain_products" in source
        if "WARP_ROWS" in constants and not is_plain and MATRIX_INSTRUCTIONS[architecture]:
            sums = "i32" if re.search(r"^#define FORMAT \S*i8", source, re.M) else "f32"
            instruction = f"{MATRIX_INSTRUCTIONS[architecture]}_{sums}_16x16x"
            assert instruction in execute("llvm-objdump-19", "-d", code).stdout, code
            multiplying += 1
    return multiplying


@needs_rocm
@needs_llvm
@pytest.mark.parametrize("architecture", MATRIX_INSTRUCTIONS)
def test_conformance_kernels(execute, build, tmp_path, architecture):
    cases, options = ("all", [AS_WRITTEN, NARROWED]) if EVERYTHING else QUICK_CASES[architecture]
    settings = {
        "PB_TARGETS": " ".join(f"compiled:hip:{architecture}{each}" for each in options),
        "PB_CASES": cases,
        "PB_DUMP": str(tmp_path),
        "PB_PROCESSES": str(os.cpu_count()),
    }
    execute(build / "tests/conformance_backends_test", env=settings)
    check_kernels(execute, tmp_path, architecture)


# In a process of its own, since the benchmark turns off PyTorch's gradients.
EXPORT = """
import export, pathlib, sys
case = export.Case(sys.argv[1], sys.argv[2], pathlib.Path(sys.argv[3]))
export.write_model(case, *export.build(case, "cpu"))
"""


@needs_rocm
@needs_llvm
@pytest.mark.parametrize("workload", suite.ROWS["cuda"] if EVERYTHING else QUICK_WORKLOADS)
def test_benchmark_kernels(execute, pb, root, tmp_path, workload):
    case = Case(workload, suite.precision(workload, "cuda"), tmp_path)
    case.folder.mkdir()
    execute(sys.executable, "-c", EXPORT, workload, case.precision, tmp_path, cwd=root / "bench")
    flags = [word for name in case.names("state") for word in ("--state", f"{name}=next_{name}")]
    if workload.startswith(("resnet", "mobilenet", "vit", "conv")):
        flags += ["--layout", "input0=0,2,3,1"]
    for architecture in MATRIX_INSTRUCTIONS if EVERYTHING else QUICK_WORKLOADS[workload]:
        target = "--target", f"hip:{architecture}", "--dump", tmp_path / architecture
        pb("compile", case.model, "-o", os.devnull, *flags, *target)
        multiplying = check_kernels(execute, tmp_path / architecture, architecture)
        instruction = MATRIX_INSTRUCTIONS[architecture]
        assert bool(multiplying) == bool(instruction and case.precision == "f16")
    shutil.rmtree(case.folder)
