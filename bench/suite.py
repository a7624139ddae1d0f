"""What is measured on each kind of device: the workloads and the peers."""

import shapes

_ROWS = {
    "cpu": "resnet50-b1 mobilenetv2-b1 bert-b1 minilm-b1 vit-b1 matmul-1024 harris unsharp",
    "cuda": """resnet50-b1 resnet50-b32 mobilenetv2-b1 mobilenetv2-b32 vit-b1 vit-b32 bert-b1
        bert-b32 minilm-b1 decode-1b harris unsharp matmul-4096 matmul-1024 conv3x3 attention
        attention-causal""",
}
ROWS = {device: names.split() for device, names in _ROWS.items()}
WORKLOADS = [*sorted({*ROWS["cpu"], *ROWS["cuda"]}), "bert-masked", *shapes.NAMES]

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
