"""Writes tests/data/pipeline with diffusers: a sharded component, variants, a .bin, and a null."""

import shutil
from pathlib import Path

import diffusers
import torch
import transformers

OUT = Path(__file__).resolve().parents[1] / "pipeline"


class TinyPipeline(diffusers.DiffusionPipeline):
    _optional_components = ("safety_checker",)

    def __init__(self, unet, text_encoder, scheduler, safety_checker=None, is_distilled=False):
        super().__init__()
        self.register_modules(
            unet=unet, text_encoder=text_encoder, scheduler=scheduler, safety_checker=safety_checker
        )
        self.register_to_config(is_distilled=is_distilled)


def main() -> None:
    shutil.rmtree(OUT, ignore_errors=True)
    torch.manual_seed(0)
    unet = diffusers.UNet2DModel(
        block_out_channels=(2,),
        down_block_types=("DownBlock2D",),
        up_block_types=("UpBlock2D",),
        mid_block_type=None,
        layers_per_block=1,
        norm_num_groups=1,
    )
    sizes = {"hidden_size": 4, "intermediate_size": 4, "max_position_embeddings": 4}
    config = transformers.CLIPTextConfig(
        vocab_size=8, num_hidden_layers=1, num_attention_heads=1, **sizes
    )
    pipeline = TinyPipeline(unet, transformers.CLIPTextModel(config), diffusers.DDIMScheduler())
    pipeline.save_pretrained(OUT, max_shard_size=2000)
    unet.save_pretrained(OUT / "unet", safe_serialization=False, variant="non_ema")
    pipeline.to(torch.float16).save_pretrained(OUT, variant="fp16", max_shard_size=1000)


if __name__ == "__main__":
    main()
