"""pb's engines give the right output, and a timed run is one call into the library."""

import sys

import numpy as np
import onnx
import pytest

from case import Case

MODEL = """
<ir_version: 9, opset_import: ["": 20]>
step (float[1,2,3,4] input0, float[1,2,3,4] state0)
    => (float[1,2,3,4] output, float[1,2,3,4] next_state0) {
    output = Mul(input0, state0)
    next_state0 = Identity(state0)
}
"""

# In a process of its own, which chooses the library and the emulator. PyTorch cannot use that, so
# its tensors stay on the host, from where pb copies them.
CHECK = """
import pathlib, sys
from unittest import mock
import check, engine, sessions
from case import Case

device, name, build, models = *sys.argv[1:3], *map(pathlib.Path, sys.argv[3:])
sessions.use_build(build)
from pb._library import PROTOTYPES, lib

if device == "cuda":
    import torch
    torch.Tensor.cuda = lambda tensor: tensor
    torch.cuda.get_device_capability = lambda: (8, 0)
    torch.cuda.Stream = lambda: mock.Mock(cuda_stream=0)
    torch.cuda.set_stream = torch.cuda.synchronize = mock.Mock()

calls = mock.Mock()
for function in PROTOTYPES:
    calls.attach_mock(mock.Mock(wraps=getattr(lib, function)), function)
    setattr(lib, function, getattr(calls, function))

case = Case("conv-test", "f32", models)
ours = engine.engines_for(device).ENGINES[name](case, engine.Setup(device, 1, build))
check.require_right(name, case.folder, ours.output())
calls.reset_mock()
ours.run()
print(ours.bound.context.device, *(call[0] for call in calls.mock_calls))
"""


@pytest.mark.parametrize(
    ("device", "name", "expected"),
    [
        ("cpu", "pb", "cpu pb_enqueue pb_wait"),
        ("cpu", "tuned", "cpu pb_enqueue pb_wait"),
        ("cuda", "pb", "cuda:0 pb_enqueue"),
    ],
)
def test_a_run_is_right_and_bare(
    execute, root, build, emulated_gpu, tmp_path, device, name, expected
):
    case = Case("conv-test", "f32", tmp_path)  # by its name, it is channels-last on a GPU
    case.folder.mkdir()
    onnx.save(onnx.parser.parse_model(MODEL), case.model)
    x, state = np.random.default_rng(0).standard_normal((2, 1, 2, 3, 4), np.float32)
    for key, array in {"input0": x, "state0": state, "reference": x * state, "decoy": x}.items():
        np.save(case.tensor(key), array)
    words = sys.executable, "-c", CHECK, device, name, build, tmp_path
    assert execute(*words, cwd=root / "bench", env=emulated_gpu).stdout.strip() == expected
