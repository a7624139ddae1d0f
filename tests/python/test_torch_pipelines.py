"""Small, random forms of other libraries' programs that have several models and much Python."""

import pytest
import torch
from torch import nn

from agreement import assert_close, only_in_full
from pb.frontends.torch import backend


class Backend:
    """pb's, which also notes what Dynamo leaves to it."""

    def __init__(self):
        torch._dynamo.reset()
        self.graphs = ""

    def __call__(self, module, examples):
        self.graphs += module.code
        return backend.compile(module, examples)


def mask_rcnn():
    from torchvision.models import detection

    stages = (nn.Sequential(nn.Conv2d(n, 8, 3, 2, 1), nn.ReLU()) for n in (3, 8, 8))
    pyramid = detection.backbone_utils.BackboneWithFPN(
        nn.Sequential(*stages), {"1": "0", "2": "1"}, [8, 8], 8
    )
    anchors = detection.anchor_utils.AnchorGenerator([(8,), (16,), (32,)], [(0.5, 1, 2)] * 3)
    return detection.MaskRCNN(
        pyramid,
        min_size=64,
        max_size=96,
        rpn_anchor_generator=anchors,
        rpn_pre_nms_top_n_test=30,
        rpn_post_nms_top_n_test=20,
        box_head=detection.faster_rcnn.TwoMLPHead(8 * 7 * 7, 16),
        box_predictor=detection.faster_rcnn.FastRCNNPredictor(16, 3),
        box_detections_per_img=5,
        mask_head=detection.mask_rcnn.MaskRCNNHeads(8, [8], 1),
        mask_predictor=detection.mask_rcnn.MaskRCNNPredictor(8, 8, 3),
    )


@only_in_full
@torch.no_grad()
def test_mask_rcnn():
    """At a second size of image, Dynamo itself would spend minutes on the symbolic sizes."""
    pytest.importorskip("torchvision")
    torch.manual_seed(0)
    model, pb = mask_rcnn().eval(), Backend()
    for parameter in model.rpn.head.parameters():  # or the proposals' scores would all but tie
        parameter.normal_(0, 0.2)
    images = [torch.rand(3, 48, 60)]
    (ours,), (theirs,) = torch.compile(model, backend=pb)(images), model(images)
    assert len(theirs["masks"]) == 5
    assert_close([ours[key] for key in theirs], theirs.values(), 1e-4)
    assert "roi_align" in pb.graphs


def stable_diffusion(diffusers):
    sizes = {"block_out_channels": (8, 16), "layers_per_block": 1, "norm_num_groups": 4}
    unet = diffusers.UNet2DConditionModel(
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        cross_attention_dim=12,
        attention_head_dim=2,
        sample_size=8,
        **sizes,
    )
    vae = diffusers.AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * 2,
        up_block_types=["UpDecoderBlock2D"] * 2,
        **sizes,
    )
    scheduler = diffusers.EulerDiscreteScheduler(steps_offset=1)
    absent = dict.fromkeys(["text_encoder", "tokenizer", "safety_checker", "feature_extractor"])
    return diffusers.StableDiffusionImg2ImgPipeline(
        vae=vae.eval(),
        unet=unet.eval(),
        scheduler=scheduler,
        requires_safety_checker=False,
        **absent,
    )


@only_in_full
def test_a_diffusion_pipeline():
    """From an image to an image, so that both halves of the autoencoder run."""
    diffusers = pytest.importorskip("diffusers")
    torch.manual_seed(0)
    pipeline, pb = stable_diffusion(diffusers), Backend()
    image, (wanted, unwanted) = torch.rand(1, 3, 16, 16), torch.randn(2, 1, 5, 12)

    def paint():
        return pipeline(
            image=image,
            prompt_embeds=wanted,
            negative_prompt_embeds=unwanted,
            num_inference_steps=4,
            generator=torch.Generator().manual_seed(0),
            output_type="pt",
        ).images

    expected = paint()
    for model in pipeline.unet, pipeline.vae.encoder, pipeline.vae.decoder:
        model.compile(backend=pb, fullgraph=True)
    pipeline.scheduler.step = torch.compile(pipeline.scheduler.step, backend=pb)
    assert_close([paint()], [expected], 1e-4)
    assert "scaled_dot_product_attention" in pb.graphs
