"""Tensor files as people really save them are read, and others are explained."""

import io
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

VALUES = np.arange(24).reshape(2, 3, 4)
X = VALUES.astype(np.float32)


@pytest.fixture(scope="module")
def copier(pb, save_model, tmp_path_factory):
    """Gives the command that copies a tensor of the given ONNX type to ./0.npy."""
    made = {}

    def copier(kind="float[2, 3, 4]"):
        if kind not in made:
            folder = tmp_path_factory.mktemp("copy")
            save_model(f"g ({kind} x) => ({kind} y) {{ y = Identity(x) }}", folder / "m.onnx")
            pb("compile", folder / "m.onnx", "-o", folder / "m.pbart")
            made[kind] = ["run", folder / "m.pbart", "--output-dir", ".", "--input"]
        return made[kind]

    return copier


def encode(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def assert_copied(array):
    np.testing.assert_array_equal(np.load("0.npy"), array, strict=True)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
def test_every_form_of_npy(pb, copier, version, order, dtype):
    Path("x.npy").write_bytes(encode(X.astype(dtype, order=order), version))
    pb(*copier(), "x=x.npy")
    assert_copied(X)


@pytest.mark.parametrize(
    "name",
    "float16 double bool int8 int16 int32 int64 uint8 uint16 uint32 uint64".split(),  # noqa: SIM905
)
def test_every_type(pb, copier, name):
    array = VALUES.astype(name)
    np.save("x.npy", array.astype(array.dtype.newbyteorder(">")))
    pb(*copier(f"{name}[2, 3, 4]"), "x=x.npy")
    assert_copied(array)


def test_bfloat16_is_two_raw_bytes(pb, copier):
    array = VALUES.astype(onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16))
    np.save("x.npy", array)
    pb(*copier("bfloat16[2, 3, 4]"), "x=x.npy")
    np.testing.assert_array_equal(np.load("0.npy").view(array.dtype), array)


@pytest.mark.parametrize(("kind", "shape"), [("float", ()), ("float[2, 0]", (2, 0))])
def test_scalars_and_empty_tensors(pb, copier, kind, shape):
    np.save("x.npy", np.full(shape, 7, np.float32))
    pb(*copier(kind), "x=x.npy")
    assert_copied(np.full(shape, 7, np.float32))


def test_an_onnx_tensor(pb, copier):
    onnx.save_tensor(onnx.numpy_helper.from_array(X), "x.pb")
    pb(*copier(), "x=x.pb")
    assert_copied(X)


def test_a_pipe(pb, copier):
    pb(*copier(), "x=/dev/stdin", input=encode(X).decode("latin-1"), encoding="latin-1")
    assert_copied(X)


GOOD = encode(X)
BAD_FILES = {
    "float64": (encode(X.astype(np.float64)), "is f32, but x.npy holds f64.*numpy.float32"),
    "complex": (encode(X.astype(np.complex64)), "'<c8'"),
    "objects": (encode(X.astype(object)), r"'\|O'"),
    "records": (encode(np.zeros(2, [("a", "f4")])), "records"),
    "another shape": (encode(X.reshape(4, 3, 2)), "x.npy has the shape 4x3x2"),
    "another rank": (encode(X.ravel()), "x.npy has the shape 24"),
    "cut data": (GOOD[:-1], "cut short"),
    "cut header": (GOOD[:40], "cut short"),
    "cut length": (GOOD[:9], "cut short"),
    "empty": (b"", "not a .npy file"),
    "later version": (GOOD[:6] + b"\4" + GOOD[7:], "version 4"),
    "negative size": (GOOD.replace(b"(2, 3", b"(2,-3"), "damaged"),
    "unknown key": (GOOD.replace(b"shape", b"sizes"), "damaged"),
    "no closing brace": (GOOD.replace(b"}", b" "), "damaged"),
    "vast shape": (GOOD.replace(b"4), }" + b" " * 18, b"4" + b"0" * 18 + b"), }"), "cut short"),
    "archive": (b"PK\3\4", "numpy.savez"),
    "LFS pointer": (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
}


@pytest.mark.parametrize("fault", BAD_FILES)
def test_a_bad_file_is_explained(pb, copier, fault):
    contents, words = BAD_FILES[fault]
    Path("x.npy").write_bytes(contents)
    assert re.search(words, pb(*copier(), "x=x.npy", status=1).stderr)
    assert not Path("0.npy").exists()
