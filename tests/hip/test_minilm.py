"""A real model on emulated AMD GPUs: both sizes of wave, and each layout of the matrix units."""

import os

import numpy as np
import pytest

ARCHITECTURES = ["gfx942", "gfx1100", "gfx1201", "gfx906", "gfx1030"]
TOKENS = [101, 7592, 2088, 1010, 2023, 2003, 1037, 3231, 102]


@pytest.mark.parametrize("architecture", ARCHITECTURES[: None if os.getenv("PB_TEST_ALL") else 2])
def test_it_agrees_with_the_cpu(pb, place, minilm_model, tmp_path, architecture):
    _, environment = place(architecture)
    ids, flags = np.int64([TOKENS]), []
    arrays = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    for name, array in arrays.items():
        np.save(tmp_path / f"{name}.npy", array)
        flags += ["--input", f"{name}={name}.npy"]
    options = {"cwd": tmp_path, "env": environment}
    shape = "--shape", f"input_ids=1x{len(TOKENS)}"
    targets = "--target", "cpu", "--target", "hip,precision=f16"
    pb("compile", minilm_model, "-o", "m.pbart", *shape, *targets, **options)
    for device in "cpu", "hip":
        pb("run", "m.pbart", *flags, "--device", device, "--output-dir", device, **options)
    expected, found = (np.load(tmp_path / device / "0.npy") for device in ("cpu", "hip"))
    assert 0 < np.linalg.norm(found - expected) / np.linalg.norm(expected) < 3e-3
