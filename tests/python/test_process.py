"""What needs a process of its own: signals, terminals, the emulated GPU, and installing."""

import os
import pty
import re
import signal
import subprocess
import sys
import zipfile

import pytest

from agreement import IS_FULL_RUN

SLOW_COMPILATION = """
import pb
graph = pb.Graph()
for size in range(1, 2000):
    graph.output(f"y{size}", pb.ops.softmax(graph.input(f"x{size}", "f32", [3, size])))
pb.compile(graph, cache=False, jobs=1)
print("finished")
"""


def test_progress_shows_on_a_terminal_and_ctrl_c_stops_it():
    ours, theirs = pty.openpty()
    command = [sys.executable, "-c", SLOW_COMPILATION]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs) as child:
        shown = b""
        while not re.search(rb"pb: [a-z ]+ [1-9]\d*/\d{4}", shown):
            shown += os.read(ours, 4096)
        child.send_signal(signal.SIGINT)
        child.wait(timeout=60)
    assert b"KeyboardInterrupt" in os.read(ours, 1 << 16)


def test_device_memory_is_given_back_with_the_program(python, emulated_gpu):
    source = """
import gc, numpy as np, pb
gc.disable()
for _ in range(8):
    graph = pb.Graph()
    graph.output("y", graph.weight("w", np.ones((256, 1024), "f4"))[graph.input("i", "i64", [])])
    program = pb.compile(graph, target="cuda", device="cuda")
    kept = program(3)
    assert kept.sum() == 1024
    del program
"""
    python(source, env=emulated_gpu | {"PB_EMULATOR_MEMORY": str(3 << 19)})


def readme_example(root):
    return re.search(r"```python\n(import numpy.*?)```", (root / "README.md").read_text(), re.S)[1]


@pytest.fixture
def clean(execute, tmp_path):
    """Runs a program of a new virtual environment, which sees nothing of the checkout."""
    execute(sys.executable, "-m", "venv", tmp_path / "venv")
    hidden = {"PYTHONPATH": "", "PB_LIBRARY": ""}
    return lambda program, *words, **environment: execute(
        tmp_path / "venv/bin" / program, *words, env=hidden | environment, cwd=tmp_path
    )


def test_a_wheel_carries_all_that_it_needs(root, clean, tmp_path):
    clean("pip", "wheel", "--no-deps", root)
    (wheel,) = tmp_path.glob("pb-*.whl")
    assert "pb/native/libcjson.so.1" in zipfile.ZipFile(wheel).namelist()
    clean("pip", "install", f"{wheel}[cuda]")
    assert clean("python", "-c", readme_example(root)).stdout == "[[14.  2.]]\n"
    assert "cpu" in clean("pb", "devices").stdout

    source = """
import pb
graph = pb.Graph()
graph.output("y", -graph.input("x", "f32", [9]))
pb.compile(graph, target="cuda:sm_80", cache=False)
print(open("/proc/self/maps").read())
"""
    loaded = re.findall(r"/\S*lib(?:nvrtc|cjson)\S*", clean("python", "-c", source).stdout)
    assert len(set(loaded)) >= 2 and all(path.startswith(str(tmp_path)) for path in loaded)

    source = """
import torch
assert torch.compile(lambda x: x * 2, backend="pb")(torch.ones(2)).tolist() == [2, 2]
import pb
print(pb.__file__)
"""
    frameworks = os.pathsep.join(path for path in sys.path if path.endswith("-packages"))
    assert str(tmp_path) in clean("python", "-c", source, PYTHONPATH=frameworks).stdout


@pytest.mark.skipif(not IS_FULL_RUN, reason="it builds pb once more; scripts/test --all runs it")
def test_installing_from_git(root, clean):
    clean("pip", "install", f"git+file://{root}")
    assert clean("python", "-c", readme_example(root)).stdout == "[[14.  2.]]\n"
