"""Single layers from the models of tests/onnx/zoo.py, as workloads for a GPU.

Beside PyTorch's eager mode, they compare pb's kernels with those of cuBLAS and cuDNN.
"""

from typing import NamedTuple


class Linear(NamedTuple):
    rows: int
    inputs: int
    outputs: int


class Convolution(NamedTuple):
    """It is padded to keep its size, unless its windows do not overlap."""

    image: tuple[int, int, int, int]  # batch, channels, height, width
    outputs: int
    window: int
    stride: int = 1
    groups: int = 1


LINEAR = {
    "linear-bert-qkv": Linear(1024, 768, 2304),
    "linear-bert-down": Linear(111, 3072, 768),
    "linear-gpt2-head": Linear(512, 768, 50257),
    "linear-vit-out": Linear(197, 768, 768),
    "linear-vit-up": Linear(1576, 768, 3072),
    "linear-t5-down": Linear(46, 2048, 512),
    "linear-t5-head": Linear(16, 512, 32128),
    "linear-whisper-up": Linear(1500, 384, 1536),
    "linear-whisper-head": Linear(6, 384, 51865),
    "linear-detr-classes": Linear(100, 256, 92),
    "linear-detr-down": Linear(850, 2048, 256),
    "linear-swin-qkv": Linear(25088, 96, 288),
    "linear-swin-down": Linear(49, 3072, 768),
    "linear-convnext-down": Linear(6272, 768, 192),
    "linear-resnet-head": Linear(1, 2048, 1000),
}

CONVOLUTIONS = {
    "conv-resnet-stem": Convolution((8, 3, 224, 224), 64, 7, stride=2),
    "conv-resnet-early": Convolution((8, 64, 56, 56), 64, 3),
    "conv-resnet-late": Convolution((1, 256, 14, 14), 256, 3),
    "conv-resnet-halve": Convolution((8, 128, 56, 56), 128, 3, stride=2),
    "conv-resnet-skip": Convolution((8, 1024, 14, 14), 2048, 1, stride=2),
    "conv-resnext-early": Convolution((8, 128, 56, 56), 128, 3, groups=32),
    "conv-resnext-late": Convolution((8, 512, 14, 14), 512, 3, groups=32),
    "conv-convnext": Convolution((8, 96, 56, 56), 96, 7, groups=96),
    "conv-efficientnet": Convolution((8, 144, 56, 56), 144, 5, stride=2, groups=144),
    "conv-densenet": Convolution((8, 128, 28, 28), 32, 3),
    "conv-mobilenetv3": Convolution((8, 72, 56, 56), 24, 1),
    "conv-vit-patches": Convolution((8, 3, 224, 224), 768, 16, stride=16),
    "conv-unet": Convolution((3, 48, 128, 32), 16, 3),
    "conv-ssdlite-head": Convolution((1, 672, 20, 20), 546, 1),
    "conv-detr": Convolution((1, 512, 25, 34), 512, 3),
}

NAMES = [*LINEAR, *CONVOLUTIONS]
