"""What is measured on each kind of device: the workloads, their target ratios and the peers.

A ratio is the fastest peer's time over pb's, both measured in one run on one machine.
"""

import shapes

RATIOS = {
    # Two cores with AVX-512.
    "cpu": {
        "resnet50-b1": 1.15,
        "mobilenetv2-b1": 1.1,
        "bert-b1": 1.1,
        "minilm-b1": 1.1,
        "vit-b1": 1.15,
        "matmul-1024": 0.97,
        "harris": 10,
        "unsharp": 10,
    },
    # One H100.
    "cuda": {
        "resnet50-b1": 1.3,
        "resnet50-b32": 1.15,
        "mobilenetv2-b1": 1.3,
        "mobilenetv2-b32": 1.5,
        "vit-b1": 1.5,
        "vit-b32": 1.2,
        "bert-b1": 1.4,
        "bert-b32": 1.15,
        "minilm-b1": 1.3,
        "decode-1b": 1.3,
        "harris": 4,
        "unsharp": 6,
        "matmul-4096": 0.95,
        "matmul-1024": 0.9,
        "conv3x3": 0.9,
        "attention": 0.9,
        "attention-causal": 0.9,
    },
}
WORKLOADS = [
    *sorted({name for ratios in RATIOS.values() for name in ratios}),
    "bert-masked",
    *shapes.NAMES,
]

# The first of each is the quickest to start.
PEERS = {
    "cpu": ["onnxruntime", "openvino", "compile"],
    "cuda": ["eager", "compile", "autotune", "xla"],
}

IMAGE_PIPELINES = {"harris", "unsharp"}


def precision(workload: str, device: str) -> str:
    return "f16" if device == "cuda" and workload not in IMAGE_PIPELINES else "f32"


def competes(engine: str, workload: str) -> bool:
    return engine != "xla" or workload in IMAGE_PIPELINES
