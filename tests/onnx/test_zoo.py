"""Published models, on real input, against ONNX Runtime."""

import functools
import os

import pytest

from engines import BUILD
from sessions import use_build
from zoo_published import APPLICATIONS
from zoo_sessions import PbSession, peer


@pytest.mark.skipif("PB_TEST_ALL" not in os.environ, reason="the zoo needs PB_TEST_ALL, and 4 GB")
@pytest.mark.parametrize("name", APPLICATIONS)
def test_a_published_model_matches_onnx_runtime(name: str) -> None:
    use_build(BUILD)
    application = APPLICATIONS[name]
    ours = application.start(functools.partial(PbSession, **application.options))
    assert application.error(ours(), application.start(peer)()) <= application.limit
