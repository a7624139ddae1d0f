"""The PyTorch models of the zoo. Each function gives a module and one or more sets of inputs.

Axes whose sizes differ between the sets are exported as symbolic.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

Model = tuple[nn.Module, list[tuple[Tensor, ...]]]


class Wrapped(nn.Module):
    """Gives a module plain tensors as its inputs and outputs."""

    def __init__(self, module: nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.module, self.call = module, call

    def forward(self, *inputs: Tensor) -> Any:
        return self.call(self.module, *inputs)


def pretrained(kind: str, name: str, call: Callable[..., Any]) -> nn.Module:
    import transformers

    return Wrapped(getattr(transformers, kind).from_pretrained(name), call)


def tokens(batch: int, length: int) -> tuple[Tensor, Tensor]:
    """Ids and a mask, which hides the end of the last row."""
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[-1, -3:] = 0
    return torch.randint(1000, 20000, (batch, length)), mask


def image(size: int = 224) -> list[tuple[Tensor, ...]]:
    return [(torch.randn(1, 3, size, size),)]


def bert() -> Model:
    def call(model: Any, ids: Tensor, mask: Tensor) -> Any:
        return model(input_ids=ids, attention_mask=mask).to_tuple()

    return pretrained("BertModel", "google-bert/bert-base-uncased", call), [
        tokens(2, 16),
        tokens(3, 37),
    ]


def gpt2() -> Model:
    def call(model: Any, ids: Tensor, mask: Tensor) -> Any:
        return model(input_ids=ids, attention_mask=mask, use_cache=False).logits

    return pretrained("GPT2LMHeadModel", "openai-community/gpt2", call), [
        tokens(2, 16),
        tokens(2, 9),
    ]


def t5_small() -> Model:
    def call(model: Any, ids: Tensor, mask: Tensor, answer: Tensor) -> Any:
        return model(ids, mask, decoder_input_ids=answer, use_cache=False).logits

    inputs = [(*tokens(2, asked), tokens(2, answered)[0]) for asked, answered in ((16, 5), (23, 8))]
    return pretrained("T5ForConditionalGeneration", "google-t5/t5-small", call), list(inputs)


def resnet50() -> Model:
    model = pretrained(
        "ResNetForImageClassification", "microsoft/resnet-50", lambda m, x: m(x).logits
    )
    return model, image()


def vit() -> Model:
    name = "google/vit-base-patch16-224"
    return pretrained("ViTForImageClassification", name, lambda m, x: m(x).logits), image()


def detr() -> Model:
    def call(model: Any, x: Tensor) -> Any:
        found = model(x)
        return found.logits, found.pred_boxes

    return pretrained("DetrForObjectDetection", "facebook/detr-resnet-50", call), image(320)


def whisper_tiny() -> Model:
    def call(model: Any, features: Tensor, ids: Tensor) -> Any:
        masked = {"decoder_input_ids": ids, "decoder_attention_mask": torch.ones_like(ids)}
        return model(features, **masked, use_cache=False).logits

    model = pretrained("WhisperForConditionalGeneration", "openai/whisper-tiny", call)
    return model, [(torch.randn(1, 80, 3000) / 2, tokens(1, 6)[0])]


def calibrated(model: nn.Module, run: Callable[[Tensor], Any], size: int) -> nn.Module:
    """As they are initialised, some models give outputs that hardly depend on their input."""
    model.eval()
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.train().momentum = 1.0
            layer.weight.uniform_(0.2, 0.6)
            layer.bias.normal_(0.2, 0.1)
    run(torch.randn(4, 3, size, size))
    return model


def classifier(name: str) -> Callable[[], Model]:
    def build() -> Model:
        import torchvision

        model = torchvision.models.get_model(name)
        for parameter_name, parameter in model.named_parameters():
            if parameter_name.endswith("layer_scale"):
                parameter.fill_(0.2)
        return calibrated(model, model, 224), image()

    return build


def ssdlite() -> Model:
    """It keeps few boxes, so that no two scores are within rounding of each other."""
    import torchvision

    def call(model: Any, x: Tensor) -> Any:
        (found,) = model([x[0]])
        return found["boxes"], found["scores"], found["labels"]

    model = torchvision.models.detection.ssdlite320_mobilenet_v3_large(
        weights_backbone=None, num_classes=4, detections_per_img=20, topk_candidates=50
    )
    for layer in model.head.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight)
    calibrated(model, lambda x: model.head(list(model.backbone(x).values())), 320)
    return Wrapped(model, call), [(torch.rand(1, 3, 320, 320),) for _ in range(2)]


class UNet(nn.Module):
    """It goes up by a transposed convolution at one level, and by interpolation at the other."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(self.block(a, b) for a, b in ((3, 16), (16, 32), (32, 64)))
        self.transposed = nn.ConvTranspose2d(64, 32, 2, stride=2)
        self.up = nn.ModuleList((self.block(64, 32), self.block(48, 16)))
        self.head = nn.Conv2d(16, 2, 1)

    @staticmethod
    def block(inputs: int, outputs: int) -> nn.Module:
        return nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, padding=1),
            nn.BatchNorm2d(outputs),
            nn.ReLU(),
            nn.Conv2d(outputs, outputs, 3, padding=1),
            nn.GroupNorm(4, outputs),
            nn.SiLU(),
        )

    def forward(self, x: Tensor) -> Tensor:
        full = self.down[0](x)
        half = self.down[1](nn.functional.max_pool2d(full, 2))
        quarter = self.down[2](nn.functional.max_pool2d(half, 2))
        half = self.up[0](torch.cat((half, self.transposed(quarter)), 1))
        grown = nn.functional.interpolate(half, scale_factor=2, mode="bilinear")
        return self.head(self.up[1](torch.cat((full, grown), 1)))


def unet() -> Model:
    model = UNet()
    return calibrated(model, model, 64), [
        (torch.randn(2, 3, 64, 96),),
        (torch.randn(3, 3, 128, 32),),
    ]


def lstm() -> Model:
    def call(model: Any, x: Tensor) -> Any:
        outputs, (hidden, cell) = model(x)
        return outputs, hidden, cell

    model = nn.LSTM(32, 64, num_layers=3, bidirectional=True, batch_first=True)
    return Wrapped(model, call), [(torch.randn(2, 20, 32),), (torch.randn(2, 7, 32),)]


# The smallest come first.
BUILDERS: dict[str, Callable[[], Model]] = {
    "lstm": lstm,
    "unet": unet,
    "mobilenetv3": classifier("mobilenet_v3_large"),
    "efficientnet": classifier("efficientnet_b0"),
    "ssdlite": ssdlite,
    "densenet": classifier("densenet121"),
    "resnet50": resnet50,
    "resnext": classifier("resnext50_32x4d"),
    "convnext": classifier("convnext_tiny"),
    "swin": classifier("swin_t"),
    "whisper-tiny": whisper_tiny,
    "detr": detr,
    "t5-small": t5_small,
    "vit": vit,
    "bert": bert,
    "gpt2": gpt2,
}
