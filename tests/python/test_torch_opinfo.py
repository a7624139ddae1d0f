"""PyTorch's own database of ops and samples. A run takes a seeded part of it, unless it is full."""

import random

import pytest
import torch

from agreement import IS_FULL_RUN

torch.backends.cudnn.allow_tf32 = False  # importing the database freezes such flags
import opinfo  # noqa: E402

SEED = 0
DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
NAMES = sorted(opinfo.OPS) if IS_FULL_RUN else random.Random(SEED).sample(sorted(opinfo.OPS), 16)

_REASONS = {
    "pb has no sparse tensors": "to_sparse sparse.mm.reduce sparse.sampled_addmm",
    "pb has no complex numbers of 16-bit parts": "chalf",
    "a matrix that is not symmetric needs another eigensolver": "linalg.eig linalg.eigvals",
    "pb has no indefinite factorisation": "linalg.ldl_factor linalg.ldl_factor_ex linalg.ldl_solve",
    "no rule follows OpenCV's area resampling": "nn.functional.interpolate.inter-area",
    "it is a custom op, written in Python": """nn.functional.linear_cross_entropy.chunked
        nn.functional.linear_cross_entropy.chunked_none""",
    "it exposes uninitialised memory": "resize_as_",
}
REFUSED = {name: reason for reason, names in _REASONS.items() for name in names.split()}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", NAMES if IS_FULL_RUN else NAMES[:10])
def test_exactly_the_listed_ops_are_refused(name):
    answers = list(opinfo.refusals(opinfo.OPS[name]))
    if not answers:
        pytest.skip("PyTorch cannot trace it on a CPU")
    assert any(answers) == (name in REFUSED), REFUSED.get(name) or answers


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", NAMES)
def test_no_wrong_result_and_no_internal_error(name, device):
    if name in opinfo.UNSET.split():
        pytest.skip("its result is uninitialised memory")
    op = opinfo.OPS[name]
    runs = list(opinfo.runs_of(op, device, SEED))
    runs = runs if IS_FULL_RUN else random.Random(name).sample(runs, min(len(runs), 2))
    verdicts = [each for run in runs for each in opinfo.verdicts(op, run, device)]
    failures = [f"{what}\n{text}" for text, what in verdicts if text.startswith(("wrong", "error"))]
    assert not failures, "\n\n".join(failures)
    if not any(text == "passed" for text, _ in verdicts):
        pytest.skip(
            " ".join(verdicts[0][0].split())[:120] if verdicts else "it has no samples here"
        )
