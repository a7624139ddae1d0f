"""What the Python tests share. They test the build in the folder that PB_BUILD names."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# A sanitizer's report must not pass for the status 1 of a clean failure.
os.environ["UBSAN_OPTIONS"] = "exitcode=99"
# The GPU compilers replace a thread's signal stack, which AddressSanitizer would fail to unmap.
os.environ["ASAN_OPTIONS"] = "exitcode=99:use_sigaltstack=0"


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parents[1]


@pytest.fixture(scope="session")
def build(root):
    folder = Path(os.environ.get("PB_BUILD", root / "build")).resolve()
    assert (folder / "pb").exists(), f"build pb in {folder}, or set PB_BUILD"
    return folder


@pytest.fixture(scope="session")
def emulated_gpu(build):
    """The environment of a process whose NVIDIA GPU is the emulator."""
    return {
        "PB_CUDA_LIBRARY": str(build / "tests/libemulated_cuda.so"),
        "PB_NVRTC_LIBRARY": str(build / "tests/libemulated_nvrtc.so"),
        "PB_EMULATOR_ARCHITECTURE": "sm_80",
    }


@pytest.fixture(scope="session")
def place(build, emulated_gpu):
    """The device, and the environment that emulates it, for "cpu", "sm_90", "gfx942" and so on."""

    def place(architecture):
        if architecture.startswith("sm_"):
            return "cuda", emulated_gpu | {"PB_EMULATOR_ARCHITECTURE": architecture}
        if architecture.startswith("gfx"):
            return "hip", {
                "PB_HIP_LIBRARY": str(build / "tests/libemulated_hip.so"),
                "PB_HIPRTC_LIBRARY": str(build / "tests/libemulated_hiprtc.so"),
                "PB_EMULATOR_AMD_ARCHITECTURE": architecture,
            }
        return architecture, {}

    return place


@pytest.fixture(scope="session")
def minilm_model():
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except OSError as error:
        pytest.skip(f"MiniLM cannot be downloaded: {error}")


@pytest.fixture(scope="session")
def execute(tmp_path_factory):
    """Runs a program, checks its exit status, and gives what it printed."""
    cache = tmp_path_factory.mktemp("cache")

    def execute(*words, status=0, env=None, **options):
        environment = os.environ | {"XDG_CACHE_HOME": str(cache)} | (env or {})
        result = subprocess.run(
            [str(word) for word in words],
            env=environment,
            capture_output=True,
            text=True,
            timeout=600,
            **options,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result

    return execute


@pytest.fixture(scope="session")
def repository(root, build, execute, tmp_path_factory):
    """The URL of a git repository that holds the sources as they are now. The tree itself may have
    changes that are not committed, or come from an archive."""
    folder = tmp_path_factory.mktemp("repository")
    execute("git", "init", "--bare", folder)
    made = [path for path in (build, Path(sys.prefix)) if path.is_relative_to(root)]
    (folder / "info").mkdir(exist_ok=True)
    (folder / "info/exclude").write_text("".join(f"/{path.relative_to(root)}\n" for path in made))
    git = "git", "--git-dir", folder, "--work-tree", root, "-c", "user.name=pb"
    for words in ["add", "--all"], ["commit", "--message", "The sources"]:
        execute(*git, *words, cwd=root, env={"GIT_CONFIG_GLOBAL": os.devnull, "EMAIL": "pb"})
    return folder.as_uri()


@pytest.fixture(scope="session")
def pb(build, execute):
    return lambda *words, **options: execute(build / "pb", *words, **options)
