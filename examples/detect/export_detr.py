"""Exports the pretrained DETR detector to FOLDER/detr.onnx, with its classes in FOLDER/labels.txt.

python examples/detect/export_detr.py FOLDER
"""

import sys
from pathlib import Path

import torch
from transformers import DetrForObjectDetection

SIDE = 512  # as in compile.c


class Detector(torch.nn.Module):
    def __init__(self, model: DetrForObjectDetection) -> None:
        super().__init__()
        self.model = model

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        found = self.model(image)
        return found.logits, found.pred_boxes


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    model = DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    names = model.config.id2label
    labels = [names.get(number, "N/A") for number in range(max(names) + 1)]
    (folder / "labels.txt").write_text("".join(f"{label}\n" for label in labels))
    torch.onnx.export(
        Detector(model).eval(),
        (torch.zeros(1, 3, SIDE, SIDE),),
        folder / "detr.onnx",
        input_names=["image"],
        output_names=["logits", "boxes"],
        external_data=False,
        verbose=False,
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
