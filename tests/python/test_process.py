"""What needs a process of its own: signals, terminals, the emulated GPU, and installing."""

import os
import pty
import re
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import pb
from agreement import IS_FULL_RUN

SLOW_COMPILATION = """
import signal, pb
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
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
        try:
            shown = b""
            while not re.search(rb"pb: [a-z ]+ [1-9]\d*/\d{4}", shown):
                shown += os.read(ours, 4096)
            child.send_signal(signal.SIGINT)
            child.wait(timeout=60)
        finally:
            child.kill()
    assert b"KeyboardInterrupt" in os.read(ours, 1 << 16)


# Counts its turns in a variable. With x = 1 it never ends.
COUNTING_LOOP = """
import os, signal, threading, time, warnings, numpy as np, pb
signal.signal(signal.SIGINT, signal.default_int_handler)
warnings.simplefilter("ignore", DeprecationWarning)  # of forking beside threads
def counting_loop(**options):
    graph = pb.Graph()
    calls = graph.variable("calls", np.zeros(1 << 20, "f4"))
    graph.assign(calls, calls + 1)
    x = graph.input("x", "f32", [])
    graph.output("y", *graph.while_loop(lambda y: y > 0, lambda y: [y + 1], [x]))
    return pb.compile(graph, **options)
"""


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_a_signals_handler_stops_a_loop(python, emulated_gpu, target):
    source = f"""
program = counting_loop(target="{target}")
def interrupt(number):
    threading.Timer(0.1, os.kill, (os.getpid(), number)).start()
def then_interrupt(*_):
    print("handled")
    interrupt(signal.SIGINT)
signal.signal(signal.SIGUSR1, then_interrupt)
signal.alarm(100)
for number in signal.SIGINT, signal.SIGUSR1:
    interrupt(number)
    try:
        program(1)
    except KeyboardInterrupt:
        print("stopped")
print(program(-3))
"""
    result = python(COUNTING_LOOP + source, env=emulated_gpu)
    assert result.stdout.split() == ["stopped", "handled", "stopped", "-3.0"]
    assert result.stderr == ""


def test_a_child_forked_during_calls_gets_whole_variables(python):
    source = """
program = counting_loop()
program(0)
def keep_calling():
    while True:
        program(0)
threading.Thread(target=keep_calling, daemon=True).start()
for _ in range(10):
    time.sleep(0.005)
    if os.fork() == 0:
        signal.alarm(20)
        before = program.variables["calls"]
        program(0)
        os._exit(not (program.variables["calls"] == before[0] + 1).all())
    assert os.wait()[1] == 0
os._exit(0)
"""
    python(COUNTING_LOOP + source)


def test_a_child_forked_during_an_endless_run_gets_an_error(python):
    source = """
pb._forking._PATIENCE_SECONDS = 0.1
program = counting_loop()
program(0)
threading.Thread(target=program, args=[1], daemon=True).start()
while not program._pools["cpu"][0]._lock.locked():
    time.sleep(0.01)
if os.fork() == 0:
    signal.alarm(20)
    try:
        program(0)
    except pb.Error as error:
        print(error, program.context()(-3), flush=True)
    os._exit(0)
os._exit(os.wait()[1] != 0)
"""
    assert re.search(r"was forked.* -3.0$", python(COUNTING_LOOP + source).stdout)


def test_openmps_binding_leaves_pb_the_processs_cores(python):
    cores = os.sched_getaffinity(0)
    if len(cores) < 2:
        pytest.skip("it needs two cores")
    source = """
import os, torch, pb
bound = os.sched_getaffinity(0)
graph = pb.Graph()
graph.output("y", -graph.input("x", "f32", [9]))
program = pb.compile(graph)
others = set(os.listdir("/proc/self/task"))
context = program.context(threads=2)
(worker,) = set(os.listdir("/proc/self/task")) - others
print(len(bound), pb.devices()[-1]["threads"], sorted(os.sched_getaffinity(int(worker))))
assert os.sched_getaffinity(0) == bound
"""
    found = python(source, env={"OMP_PROC_BIND": "true", "OMP_PLACES": "threads"}).stdout
    assert found == f"1 {pb.devices()[-1]['threads']} {sorted(cores)}\n"


def test_passing_over_a_gpu_for_the_cpu_is_a_warning(python, emulated_gpu):
    source = """
import pb
graph = pb.Graph()
graph.output("y", -graph.input("x", "f32", []))
print(pb.compile(graph, target=["cpu", "cuda:sm_90"])(2))
"""
    result = python(source, env=emulated_gpu)
    assert result.stdout == "-2.0\n" and "needs the target cuda:sm_80" in result.stderr
    assert python(source, env=emulated_gpu | {"PB_CUDA_LIBRARY": "absent.so"}).stderr == ""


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
    unoptimised = [] if IS_FULL_RUN else ["--config-settings=cmake.build-type=None"]
    clean("pip", "wheel", "--no-deps", *unoptimised, root)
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
def test_installing_from_git(root, repository, clean):
    clean("pip", "install", f"git+{repository}")
    assert clean("python", "-c", readme_example(root)).stdout == "[[14.  2.]]\n"


def test_a_decimal_comma_changes_nothing(python, execute, tmp_path):
    if not Path("/usr/share/i18n/locales/de_DE").exists():
        pytest.skip("it needs the sources of the locales")
    execute("localedef", "-i", "de_DE", "-f", "UTF-8", tmp_path / "de_DE.UTF-8")
    source = """
import hashlib, locale, pathlib, sys
import numpy as np, pb
locale.setlocale(locale.LC_ALL, "")
graph = pb.Graph()
graph.define_ops("op f(x[n], by = 0.25) -> y[n]\\n y[i] = x[i] * by + 1.5e-1")
w = graph.variable("w", np.float32([-1.5, 2.5]))
(y,) = graph.op("f", [pb.ops.leaky_relu(w, alpha=0.125) * graph.input("x", "f32", [2]) + 0.5])
graph.output("y", y)
graph.minimize(y, 0.5, momentum=0.75)
pathlib.Path("graph.txt").write_text(graph.describe())
program = pb.load(pb.compile("graph.txt", cache="off").to_bytes())
(launch, *_) = program.context().profile(0, [1, 2])
assert 0 < launch["milliseconds"] < 1000
print(locale.localeconv()["decimal_point"], program([1, 2]), graph.describe())
print(hashlib.sha256(program.to_bytes()).hexdigest())
"""
    plain, german = (
        python(source, cwd=tmp_path, env={"LOCPATH": str(tmp_path), "LC_ALL": name}).stdout
        for name in ("C", "de_DE.UTF-8")
    )
    assert (plain[0], german[0]) == (".", ",")
    assert plain[1:] == german[1:]


def test_a_gpus_memory_stays_flat_over_a_thousand_loads():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("it needs a GPU")
    x = torch.ones(64, 1024, device="cuda")
    layers = torch.nn.Sequential(*(torch.nn.Linear(1024, 1024) for _ in range(2)))
    artifact = pb.export(layers, x.cpu(), target="cuda,precision=f16").to_bytes()

    def free_bytes_after(cycles):
        for _ in range(cycles):
            assert pb.load(artifact)(x).isfinite().all()
        return torch.cuda.mem_get_info()[0]

    before = free_bytes_after(3)
    assert free_bytes_after(1000) >= before


def test_pytorchs_cuda_graph_outlasts_a_larger_call():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("it needs a GPU")
    graph = pb.Graph()
    x = graph.input("x", "f32", [graph.dim("rows", 1, 64, 4096), 64])
    w = graph.weight("w", 2 * torch.eye(64).numpy())
    graph.output("y", pb.ops.relu(x @ w) @ w + graph.input("bias", "f32", []))
    program = pb.compile(graph, target="cuda")
    few, bias = torch.ones(2, 64, device="cuda"), torch.ones((), device="cuda")
    program(few, bias)
    with torch.cuda.graph(captured := torch.cuda.CUDAGraph()):
        y = program(few, bias)
    assert (program(torch.ones(4096, 64, device="cuda"), bias) == 5).all()
    few.fill_(2)
    captured.replay()
    assert (y == 9).all()

    on_host = torch.ones(()).pin_memory()
    program(few, on_host)
    with torch.cuda.graph(torch.cuda.CUDAGraph()), pytest.raises(pb.Error, match="on the GPU"):
        program(few, on_host)
