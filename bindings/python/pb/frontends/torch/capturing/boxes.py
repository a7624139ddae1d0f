"""torchvision tells tracing that nms keeps at least two boxes, and a graph then asserts it."""

import functools
import sys

import torch
from torch import Tensor


def _kept(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.long)


@functools.cache
def _replace_fake() -> None:
    torch.library.register_fake("torchvision::nms", _kept, allow_override=True)


def allow_few_boxes() -> None:
    if "torchvision" in sys.modules:
        _replace_fake()
