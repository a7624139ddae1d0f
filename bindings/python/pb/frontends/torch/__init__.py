"""PyTorch. Functions are traced by torch.export, and core ATen is translated by a table."""

from .tracing import TorchFrontend

FRONTEND = TorchFrontend()
