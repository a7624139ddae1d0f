"""Random programs of views, changes in place, shared memory and changing sizes, against eager."""

import pytest
import torch

import pb
import random_programs
from agreement import IS_FULL_RUN
from pb.frontends.torch import backend


def with_dynamo(function):
    return torch.compile(function, backend=backend.compile, fullgraph=True)


@pytest.mark.filterwarnings("error:Dynamo cannot trace")
@pytest.mark.parametrize("seed", range(2000 if IS_FULL_RUN else 20))
def test_a_random_program(seed):
    random_programs.check(seed, pb.jit if seed % 2 else with_dynamo)
