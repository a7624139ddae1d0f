"""torch_models.py through torch.compile, against eager. Only a full run takes more than one."""

import copy

import pytest
import torch

import torch_models
from agreement import IS_FULL_RUN, assert_close, only_in_full
from pb.frontends.torch import backend

NAMES = list(torch_models.ARCHITECTURES) if IS_FULL_RUN else ["mixtral"]
GENERATING = [name for name in NAMES if torch_models.ARCHITECTURES[name] != "AutoModel"]


@pytest.fixture(params=["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
def device(request):
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield request.param


def compiled(function):
    torch._dynamo.reset()
    return torch.compile(function, backend=backend.compile)


@pytest.mark.parametrize("name", NAMES)
@torch.no_grad()
def test_a_forward_pass(name, device):
    pytest.importorskip("transformers")
    model, given = torch_models.transformer(name, device)
    assert_close([compiled(model)(**given)[0]], [model(**given)[0]], 1e-4)


@only_in_full
@pytest.mark.parametrize("cache", [None, "static"])
@pytest.mark.parametrize("name", GENERATING)
def test_generating(name, cache, device):
    pytest.importorskip("transformers")
    model, given = torch_models.transformer(name, device)

    def logits():
        lengths = {"min_new_tokens": 4, "max_new_tokens": 4}
        wanted = {"output_logits": True, "return_dict_in_generate": True}
        # On a GPU, transformers would give a model with a static cache to Inductor.
        caching = {"cache_implementation": cache, "disable_compile": True}
        return model.generate(given["input_ids"], **caching, **lengths, **wanted).logits

    expected = logits()
    model.forward = compiled(model.forward)
    assert_close(logits(), expected, 1e-4)


@only_in_full
@pytest.mark.parametrize("name", torch_models.TIMM)
@torch.no_grad()
def test_classifying_images(name, device):
    pytest.importorskip("timm")
    model, images = torch_models.vision_model(name, device)
    assert_close([compiled(model.eval())(images)], [model(images)], 1e-3)


@only_in_full
@pytest.mark.parametrize("name", torch_models.TIMM)
def test_a_channels_last_training_step(name, device):
    """In float32 a ReLU's input near 0 may round either way. Eager shows how far that goes from
    float64, on images that differ in their last place."""
    pytest.importorskip("timm")
    model, images = torch_models.vision_model(name, device)

    def step(images, dtype, wrap=lambda same: same):
        own = copy.deepcopy(model).to(dtype)
        scores = wrap(own)(images.to(dtype))
        torch.nn.functional.cross_entropy(scores, torch.arange(4, device=device)).backward()
        gradients = [x.grad for x in own.parameters() if x.grad is not None]
        return torch.cat([x.double().flatten() for x in (scores, *gradients, *own.buffers())])

    exact = step(images, torch.float64)
    nearby = [images * (1 + 2**-23 * k * torch.randn_like(images)) for k in (0, 1, 1, 1)]
    eagers = max((step(x, torch.float32) - exact).norm() for x in nearby)
    error = (step(images, torch.float32, compiled) - exact).norm()
    assert error <= 4 * eagers + 1e-3 * exact.norm()
