"""One artifact resizes, normalises and detects as PyTorch and ONNX Runtime do, at any size."""

import importlib.resources
import re
import sys

import numpy as np
import onnxruntime
import pytest

REASON = "exporting and the photographs need packages that scripts/test --all installs"
torch = pytest.importorskip("torch", reason=REASON)
skimage = pytest.importorskip("skimage", reason=REASON)
Image = pytest.importorskip("PIL.Image", reason=REASON)

PHOTOGRAPHS = {
    "chelsea.png": ("cat", (451, 300)),
    "astronaut.png": ("person", (777, 1031)),
    "coffee.png": ("cup", (1200, 800)),
}


def reference(folder, frame):
    """The label, probability and corners in pixels of each confident guess."""
    image = torch.tensor(frame).permute(2, 0, 1)[None] / 255
    image = torch.nn.functional.interpolate(image, (512, 512), mode="bilinear")
    means, deviations = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(
        2, 3, 1, 1
    )
    session = onnxruntime.InferenceSession(folder / "detr.onnx")
    (logits,), (boxes,) = session.run(None, {"image": ((image - means) / deviations).numpy()})
    best = torch.tensor(logits).softmax(1)[:, :-1].max(1)
    extents = np.tile(frame.shape[1::-1], 2)
    corners = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
    corners = (corners * extents).clip(0, extents - 1)
    labels = (folder / "labels.txt").read_text().splitlines()
    guesses = zip(best.indices.tolist(), best.values.tolist(), corners, strict=True)
    return [(labels[number], chance, box) for number, chance, box in guesses if chance >= 0.9]


def test_objects_in_photographs(root, build, execute, example, download, tmp_path):
    download("facebook/detr-resnet-50", "model.safetensors")
    execute(sys.executable, root / "examples/detect/export_detr.py", tmp_path)
    execute(build / "examples/detect_compile", "detr.onnx", "detr.pbart", cwd=tmp_path)

    for name, (subject, size) in PHOTOGRAPHS.items():
        photograph = Image.open(importlib.resources.files(skimage) / "data" / name).resize(size)
        photograph.save(tmp_path / "in.ppm")
        printed = example(
            "detect_run", "detr.pbart", "labels.txt", "in.ppm", "out.ppm", cwd=tmp_path
        )
        found = re.findall(r"(\S+)  (.+), from \((\d+), (\d+)\) to \((\d+), (\d+)\)", printed)
        assert subject in [label for _, label, *_ in found]

        drawn = Image.open(tmp_path / "out.ppm")
        expected = reference(tmp_path, np.array(photograph))
        for (chance, label, *corners), wanted in zip(found, expected, strict=True):
            box = [int(corner) for corner in corners]
            assert (label, float(chance)) == (wanted[0], pytest.approx(wanted[1], abs=1e-3))
            np.testing.assert_allclose(box, wanted[2], atol=1.1)  # a pixel is a whole number
            assert set(drawn.getpixel(box[:2])) == {0, 255}
