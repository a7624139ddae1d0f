"""PyTorch. Dynamo or torch.export traces a function, and core ATen is translated by a table."""

from pb.frontends.versions import require_supported

require_supported("torch")  # torch.compile comes straight to this package

from .frontend import TorchFrontend  # noqa: E402

FRONTEND = TorchFrontend()
