"""The field, seventeen models of the kinds that people deploy, and others. Each has a batch that fills a large GPU."""

import os
from functools import partial
from typing import NamedTuple

import timm
from architectures import Esrgan
from random_weights import Factory, Fields, Input, images
from torch import nn


class Entrant(NamedTuple):
    make: Factory
    port: Input
    batch: int


def yolo(config: str) -> nn.Module:
    """In the form that Ultralytics exports."""
    # Importing it would otherwise probe the network, and might install packages.
    os.environ["YOLO_OFFLINE"], os.environ["YOLO_AUTOINSTALL"] = "true", "false"
    from ultralytics.nn import DetectionModel, modules

    detector: nn.Module = DetectionModel(config, verbose=False)
    for part in detector.modules():
        if isinstance(part, modules.Detect):
            part.export, part.format = True, "onnx"
        elif isinstance(part, modules.C2f):
            part.forward = part.forward_split
    return detector


def hugging_face(name: str, outputs: list[str], **settings: object) -> nn.Module:
    import transformers

    model_class = getattr(transformers, name)
    return Fields(model_class(model_class.config_class(**settings)), outputs)


def whisper_small_encoder() -> nn.Module:
    from transformers.models.whisper.modeling_whisper import WhisperConfig, WhisperEncoder

    config = WhisperConfig(d_model=768, encoder_layers=12, encoder_attention_heads=12, encoder_ffn_dim=3072)
    return Fields(WhisperEncoder(config), ["last_hidden_state"])


def eva02_base() -> nn.Module:
    # Without a module around it, the exporter would pass the flags of its forward() as tensors.
    return nn.Sequential(timm.create_model("eva02_base_patch14_224"))


def segmenter(name: str) -> nn.Module:
    from torchvision.models import get_model

    return Fields(get_model(name, weights_backbone=None), ["out"])


def text_encoder(name: str) -> Entrant:
    return Entrant(partial(hugging_face, name, ["last_hidden_state"]), Input((128,), vocabulary=30522), 64)


def from_timm(name: str, side: int = 224, batch: int = 64) -> Entrant:
    return Entrant(partial(timm.create_model, name), images(side), batch)


DETECTIONS = ["logits", "pred_boxes"]
rt_detr = partial(hugging_face, "RTDetrForObjectDetection", DETECTIONS, num_labels=80)
detr = partial(hugging_face, "DetrForObjectDetection", DETECTIONS, num_labels=91)
B2 = {"depths": [3, 4, 6, 3], "hidden_sizes": [64, 128, 320, 512], "decoder_hidden_size": 768}
segformer = partial(hugging_face, "SegformerForSemanticSegmentation", ["logits"], num_labels=150, **B2)
depth_anything = partial(hugging_face, "DepthAnythingForDepthEstimation", ["predicted_depth"])

FIELD = {
    "yolov8s": Entrant(partial(yolo, "yolov8s.yaml"), images(640), 32),
    "yolo11s": Entrant(partial(yolo, "yolo11s.yaml"), images(640), 32),
    "rtdetr_r50": Entrant(rt_detr, images(640), 16),
    "detr_r50": Entrant(detr, images(800), 8),
    "segformer_b2": Entrant(segformer, images(512), 16),
    "depth_anything_s": Entrant(depth_anything, images(518), 16),
    "sam_b_encoder": from_timm("samvit_base_patch16", side=1024, batch=4),
    "siglip_b": from_timm("vit_base_patch16_siglip_256", side=256),
    "eva02_b": Entrant(eva02_base, images(224), 64),
    "swin_t": from_timm("swin_tiny_patch4_window7_224"),
    "convnext_t": from_timm("convnext_tiny"),
    "efficientnet_b0": from_timm("efficientnet_b0"),
    "mobilenetv3_l": from_timm("mobilenetv3_large_100"),
    "densenet121": from_timm("densenet121"),
    "esrgan_x4": Entrant(Esrgan, images(256), 2),
    "bert_base": text_encoder("BertModel"),
    "whisper_s_encoder": Entrant(whisper_small_encoder, Input((80, 3000)), 8),
}

# These show how well the kernels and the estimates serve models that they were not written for.
OTHERS = {
    "yolov6s": Entrant(partial(yolo, "yolov6s.yaml"), images(640), 32),
    "deeplabv3_r50": Entrant(partial(segmenter, "deeplabv3_resnet50"), images(512), 8),
    "inception_v3": from_timm("inception_v3", side=299),
    "xception41": from_timm("xception41", side=299),
    "ghostnet": from_timm("ghostnet_100"),
    "mobilevit_s": from_timm("mobilevit_s", side=256),
    "xcit_s": from_timm("xcit_small_12_p16_224"),
    "mpnet_base": text_encoder("MPNetModel"),
    "yolo12s": Entrant(partial(yolo, "yolo12s.yaml"), images(640), 32),
    "lraspp": Entrant(partial(segmenter, "lraspp_mobilenet_v3_large"), images(512), 16),
    "dla60": from_timm("dla60"),
    "repvgg_a2": from_timm("repvgg_a2"),
    "rexnet_150": from_timm("rexnet_150"),
    "beit_b": from_timm("beit_base_patch16_224"),
    "twins_svt_s": from_timm("twins_svt_small"),
    "distilbert": text_encoder("DistilBertModel"),
}
