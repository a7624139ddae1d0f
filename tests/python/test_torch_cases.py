"""torch_cases.py, on both routes."""

import pytest
import torch

import pb
from pb.frontends.torch import backend
from torch_cases import CASES

ROUTES = {"jit": pb.jit, "compile": lambda f: torch.compile(f, backend=backend.compile)}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name, case", [pytest.param(n, f, id=n) for n, _, f in CASES])
def test_case(route, name, case):
    if (route, name) == ("compile", "forward_hook_added_later"):
        pytest.skip("by default, Dynamo does not guard on a module's hooks")
    torch._dynamo.reset()
    case(ROUTES[route])
