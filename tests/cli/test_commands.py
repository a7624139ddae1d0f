"""Each command does what docs/command.md says."""

import json
import os
import pty
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

COMMANDS = ["compile", "run", "bench", "inspect", "check", "devices"]


def test_run_writes_and_lists_the_outputs_with_no_compiler(pb, artifact, inputs, expected):
    result = pb("run", artifact, *inputs, "--output-dir", "new/folder", env={"PATH": ""})
    assert [line.split() for line in result.stdout.splitlines()] == [
        ["new/folder/0.npy", "y", "f32", "5x2"],
        ["new/folder/1.npy", "best", "i64", "5"],
    ]
    assert result.stderr == ""
    assert sorted(os.listdir("new/folder")) == ["0.npy", "1.npy"]
    np.testing.assert_allclose(np.load("new/folder/0.npy"), expected, atol=1e-5)
    np.testing.assert_array_equal(np.load("new/folder/1.npy"), expected.argmax(1))


def test_paths_are_only_text(pb, model, inputs, expected):
    shutil.copy(model, "-modèle $(x) '%s'.onnx")
    pb("compile", "-o=un été.pbart", "--", "-modèle $(x) '%s'.onnx")
    pb("run", *inputs, "un été.pbart", "--output-dir=à côté", "--threads=1", "--device", "cpu")
    np.testing.assert_allclose(np.load("à côté/0.npy"), expected, atol=1e-5)


def test_a_name_may_hold_an_equals_sign(pb, save_model):
    model = save_model('g (float[2] "a=b") => (float[2] y) { y = Neg("a=b") }')
    np.save("x.npy", np.float32([1, 2]))
    pb("compile", model, "-o", "m.pbart")
    pb("run", "m.pbart", "--input", "a=b=x.npy", "--output-dir", ".")
    assert np.load("0.npy").tolist() == [-1, -2]


def test_shape_and_constant_fix_inputs(pb, model, inputs, expected):
    pb("compile", model, "-o", "m.pbart", "--shape", "x=5x3", "--constant", "b=b.npy")
    (entry,) = json.loads(pb("inspect", "m.pbart", "--json").stdout)["entries"]
    assert entry["inputs"] == [{"name": "x", "type": "f32", "shape": [5, 3]}]
    pb("run", "m.pbart", "--input", "x=x.npy", "--output-dir", ".")
    np.testing.assert_allclose(np.load("0.npy"), expected, atol=1e-5)


def test_layout_orders_the_axes_in_memory(pb, save_model):
    model = save_model("g (float[2, 3, 4] x) => (float[2, 3, 4] y) { y = Neg(x) }")
    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    np.save("x.npy", x.transpose(1, 2, 0))
    pb("compile", model, "-o", "m.pbart", "--layout", "x=1,2,0", "--layout", "y=2,0,1")
    pb("run", "m.pbart", "--input", "x=x.npy", "--output-dir", ".")
    np.testing.assert_array_equal(np.load("0.npy"), -x.transpose(2, 0, 1))


def test_state_becomes_a_variable(pb, save_model):
    model = save_model("""g (float[2] x, float[2] sum) => (float[2] y, float[2] next) {
        next = Add(sum, x)
        y = Neg(next)
    }""")
    pb("compile", model, "-o", "m.pbart", "--state", "sum=next")
    description = json.loads(pb("inspect", "m.pbart", "--json").stdout)
    assert [variable["name"] for variable in description["variables"]] == ["sum"]
    assert [tensor["name"] for tensor in description["entries"][0]["inputs"]] == ["x"]


def test_external_weights_come_from_a_file(pb, model, inputs, expected):
    pb(
        "compile",
        model,
        "-o",
        "m.pbart",
        "--weights",
        "external",
        "--save-weights",
        "w.safetensors",
    )
    assert "--weights" in pb("inspect", "m.pbart").stdout
    run = ["run", "m.pbart", *inputs, "--output-dir", "."]
    assert "weights" in pb(*run, status=1).stderr
    pb(*run, "--weights", "w.safetensors", "--ignore-extra-weights")
    np.testing.assert_allclose(np.load("0.npy"), expected, atol=1e-5)


def test_a_tuned_artifact_is_right(pb, model, inputs, expected):
    pb("compile", model, "-o", "m.pbart", "--tune")
    pb("run", "m.pbart", *inputs, "--output-dir", ".")
    np.testing.assert_allclose(np.load("0.npy"), expected, atol=1e-5)


def test_tuning_enlarges_an_output_whose_size_is_data(pb):
    text = """<ir_version: 10, opset_import: ["": 20]>
    tiled (float[32, 32] x, int64[2] k) => (float[?, ?] y) <int64[2] more = {3000, 1}> {
        p = MatMul(x, x)  repeats = Add(more, k)  y = Tile(p, repeats) }"""
    onnx.save(onnx.parser.parse_model(text), "m.onnx")
    pb("compile", "m.onnx", "-o", "m.pbart", "--tune")
    np.save("x.npy", np.eye(32, dtype=np.float32))
    np.save("k.npy", np.array([-2998, 0]))
    pb("run", "m.pbart", "--input", "x=x.npy", "--input", "k=k.npy", "--output-dir", ".")
    np.testing.assert_array_equal(np.load("0.npy"), np.tile(np.eye(32), (2, 1)))


def test_tuning_remembers_configurations_and_not_their_places(pb, model):
    def tune():
        cache = {"XDG_CACHE_HOME": str(Path("cache").absolute())}
        pb("compile", model, "-o", "m.pbart", "--tune", "--dump", "dump", env=cache)
        return next(Path("dump").rglob("launches-0.txt")).read_text()

    launches = tune()
    stored = [path.read_bytes() for path in Path("cache").rglob("*") if path.is_file()]
    (winner,) = re.findall(r"tiles [\w= ]+\d", launches)
    assert any(entry.startswith(winner.encode()) for entry in stored)
    (report,) = Path("dump").rglob("tuning.txt")
    assert re.search(rf"^\* \d+ ns: {winner}$", report.read_text(), re.M)

    assert tune() == launches
    assert f"* remembered: {winner}\n" in report.read_text()


def test_compiling_is_quiet_and_reproducible(pb, model, artifact):
    result = pb("compile", model, "-o", "again.pbart", "--dim", "batch=1:4:16", "--dump", "dump")
    assert result.stdout + result.stderr == ""
    assert Path("again.pbart").read_bytes() == artifact.read_bytes()
    assert list(Path("dump").rglob("*.c"))


def test_compiling_tells_the_sizes_that_it_guessed_and_takes_any(pb, model, inputs):
    assert "tuned for batch=1;" in pb("compile", model, "-o", "any.pbart").stdout
    assert re.search(r"batch +0 +1 +none", pb("inspect", "any.pbart").stdout)
    for rows in 0, 300:
        np.save("x.npy", np.ones((rows, 3), np.float32))
        pb("run", "any.pbart", *inputs, "--output-dir", "out")
        assert np.array_equal(np.load("out/0.npy"), np.tile([9.5, 0], (rows, 1)))
    refusal = pb("bench", "any.pbart", "--shape", f"x={2**41}x3", status=1)
    assert "out of memory: the dimension 'batch'" in refusal.stderr


def test_progress_is_shown_on_a_terminal(build, model, tmp_path):
    ours, theirs = pty.openpty()
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    command = [build / "pb", "compile", model, "-o", "m.pbart"]
    subprocess.run(command, stderr=theirs, env=environment, check=True)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        assert re.search(rb"\w.*\r\x1b\[K$", terminal.read(65536))


def test_inspect_describes_an_artifact_of_any_name(pb, artifact):
    shutil.copy(artifact, "renamed.bin")
    (target,) = json.loads(pb("inspect", "renamed.bin", "--json").stdout)["targets"]
    assert target["name"].startswith("cpu")
    assert target["launches"] >= 1
    assert target["workspace_bytes"] >= 0
    text = pb("inspect", artifact).stdout
    assert re.search(r"input +x +f32 +batch x 3\n", text)
    assert re.search(r"batch +1 +4 +16\n", text)


def test_a_variant_for_other_sizes_is_no_launch(pb, save_model):
    text = "g (float[batch, 64] x, float[64, 64] w) => (float[batch, 64] y) { y = MatMul(x, w) }"
    pb("compile", save_model(text), "-o", "m.pbart", "--dim", "batch=1:1:4096")
    (target,) = json.loads(pb("inspect", "m.pbart", "--json").stdout)["targets"]
    assert target["distinct_kernels"] > target["launches"] == len(target["kernels"]) == 1

    def kernels_run(shape):
        report = json.loads(pb("bench", "m.pbart", "--shape", shape, "--profile", "--json").stdout)
        return [launch["kernel"] for launch in report["profile"]]

    (typical,), (largest,) = kernels_run("x=1x64"), kernels_run("x=4096x64")
    assert typical == target["kernels"][0]["kernel"] != largest


def test_a_launch_whose_size_depends_on_the_data_is_counted(pb, save_model):
    text = "g (float[9] x) => (float[1, n] y) { at = NonZero(x) y = Cast<to = 1>(at) }"
    pb("compile", save_model(text), "-o", "m.pbart")
    (target,) = json.loads(pb("inspect", "m.pbart", "--json").stdout)["targets"]
    profile = json.loads(pb("bench", "m.pbart", "--profile", "--json").stdout)["profile"]
    ran = {launch["kernel"] for launch in profile} - {"copy"}
    assert ran and ran <= {launch["kernel"] for launch in target["kernels"]}


def test_inspect_describes_a_model(pb, model):
    assert re.search(r"output +best +i64 +7\n", pb("inspect", model, "--dim", "batch=7").stdout)
    assert json.loads(pb("inspect", model, "--json").stdout)["entries"][0]["name"] == "main"
    assert pb("inspect", model, "--dot").stdout.startswith("digraph")


def test_bench_reports_times_kernels_and_a_trace(pb, artifact):
    flags = ["--shape", "x=16x3", "--profile", "--trace", "trace.json", "--json"]
    report = json.loads(pb("bench", artifact, *flags).stdout)
    assert 0 < report["min_ms"] <= report["median_ms"] <= report["max_ms"]
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert [event["args"] for event in events] == report["profile"]
    assert all(event["name"] and event["args"]["layers"] for event in events)
    assert sum(launch["operations"] for launch in report["profile"]) >= 2 * 16 * 3 * 2


def test_bench_draws_indices_that_fit_a_table_of_two_rows(pb, save_model):
    model = save_model("""g (int64[999] i) => (float[999] y) <float[2] table = {1, 2}> {
        y = Gather(table, i)
    }""")
    pb("compile", model, "-o", "m.pbart")
    text = pb("bench", "m.pbart", "--profile").stdout
    assert re.search(r"GB/s +TFLOP/s +kernel +layers\n.*total +1 launch.*median", text, re.DOTALL)


def test_check_takes_random_inputs_or_files_of_any_allowed_size(pb, model, inputs):
    assert "best" in pb("check", model).stdout
    assert "best" in pb("check", model, "--dim", "batch=1:4:16", *inputs).stdout


def test_check_names_the_node_that_makes_a_nan(pb, save_model):
    model = save_model("g (float[2] x) => (float[2] y) { [the_root] r = Sqrt(x) y = Neg(r) }")
    np.save("x.npy", np.float32([1, -1]))
    message = pb("check", model, "--input", "x=x.npy", status=1).stderr
    assert "NaN" in message
    assert "the_root" in message


def test_devices_lists_the_cpu(pb):
    assert re.search(r"^ *cpu +\S", pb("devices").stdout, re.MULTILINE)
    assert "cpu" in [device["name"] for device in json.loads(pb("devices", "--json").stdout)]


@pytest.mark.parametrize("command", COMMANDS)
def test_the_manual_has_every_flag_of_the_help(pb, root, command):
    assert command in pb("--help").stdout
    flags = re.findall(r"^  (-[-\w]+)", pb(command, "--help").stdout, re.MULTILINE)
    manual = (root / "docs/command.md").read_text()
    assert flags
    assert [flag for flag in flags if f"`{flag}" not in manual] == []
