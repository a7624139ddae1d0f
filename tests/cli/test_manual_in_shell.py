"""Runs the manual's commands as they stand, and its texts, on files that they take for granted."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
IMAGE = np.linspace(-1, 1, 256, dtype=np.float32).reshape(1, 256)

DECODER = """
decoder (float[batch_size, 1, 4] token,
         float[batch_size, past_sequence_length, 4] "past_key_values.0.key",
         float[batch_size, past_sequence_length, 4] "past_key_values.0.value")
     => (float y, float[batch_size, ?, 4] "present.0.key",
         float[batch_size, ?, 4] "present.0.value")
{
    "present.0.key" = Concat<axis = 1>("past_key_values.0.key", token)
    "present.0.value" = Concat<axis = 1>("past_key_values.0.value", token)
    product = Mul("present.0.key", "present.0.value")
    y = ReduceSum<keepdims = 0>(product)
}"""


def blocks(page, language, opening):
    return re.findall(rf"^```{language}\n({opening}.*?)```", page.read_text(), re.S | re.M)


SCRIPTS = {
    f"{page.stem}-{number}": script
    for page in PAGES
    for number, script in enumerate(blocks(page, "sh", "pb "))
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_commands(execute, build, save_model, nvrtc_12, name):
    """The lines that link a program are tests/install's."""
    script = re.sub(r"^cc .*\n", "", SCRIPTS[name], flags=re.M)
    given = "x" if "x=x.npy" in script else "image"
    model = onnx.load(
        save_model(f"""
        dense (float[batch, 256] {given}) => (float[batch, 256] y) {{
            hidden = MatMul({given}, w)
            ["/head/Relu"] y = Relu(hidden)
        }}""")
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(256, dtype="f4"), "w"))
    onnx.save(model, "model.onnx")
    save_model(DECODER, "decoder.onnx")
    for file in "x.npy", "cat.npy", "dog.npy":
        np.save(file, IMAGE)
    script = re.sub(r"--target cuda(?!:)", "--target cuda:sm_90", script)  # there may be no GPU
    environment = nvrtc_12 | {"PB": str(build / "pb")}
    execute("sh", "-ec", f'pb() {{ "$PB" "$@"; }}\n{script}', env=environment)
    assert all(Path(made).stat().st_size for made in re.findall(r" -o (\S+)", script))
    for folder in re.findall(r"--output-dir (\S+)", script):
        np.testing.assert_allclose(np.load(f"{folder}/0.npy"), IMAGE.clip(0), atol=1e-3)


def test_the_emulator(execute, build, model):
    (script,) = blocks(ROOT / "docs/emulator.md", "sh", "export ")
    Path("build").symlink_to(build)
    Path("model.onnx").symlink_to(model)
    assert "cuda:0 match the reference" in execute("sh", "-ec", script).stdout


def test_the_text_form(pb):
    (model,) = blocks(ROOT / "docs/text-form.md", "", "pb graph")
    (control,) = blocks(ROOT / "docs/text-form.md", "", "y = if")
    leaves = """pb graph 1
        x = input f32[4, 8]
        zeros = input f32[8]
        condition = literal bool[] {true}
        yes = literal bool[] {true}
        trip_count = literal i64[] {6}\n"""
    for text in model, f"{leaves}{control}output y\noutput total\n":
        Path("model.txt").write_text(text)
        assert "match the reference" in pb("check", "model.txt").stdout


@pytest.mark.parametrize("architecture", ["cpu", "sm_80"])
def test_custom_ops(pb, place, architecture):
    page = ROOT / "docs/custom-ops.md"
    in_python = re.search(r'define_ops\("""(.*?)"""', page.read_text(), re.S)[1]
    Path("ops.txt").write_text(in_python + "".join(blocks(page, "", "op [a-z]")))
    model = """<ir_version: 9, opset_import: ["": 18, "own": 1]>
        own (float[4, 4] x) => (float[4, 4] even, float[4] sums) {
            paths = own.shortest(x, x)
            even = own.standardize(paths)
            sums = own.row_sums<scale = 2.0>(paths)
        }"""
    onnx.save(onnx.parser.parse_model(model), "model.onnx")
    np.save("x.npy", x := np.random.default_rng(0).random((4, 4), np.float32))
    device, environment = place(architecture)
    pb(
        "compile",
        "model.onnx",
        "--ops",
        "ops.txt",
        "-o",
        "m.pbart",
        "--target",
        device,
        env=environment,
    )
    pb("run", "m.pbart", "--input", "x=x.npy", "--output-dir", ".", env=environment)
    paths = (x[:, :, None] + x).min(1)
    gaps = paths - paths.mean(1, keepdims=True)
    np.testing.assert_allclose(np.load("0.npy"), gaps / np.sqrt(paths.var(1)[:, None] + 1e-5), 1e-4)
    np.testing.assert_allclose(np.load("1.npy"), 2 * paths.sum(1), 1e-5)
