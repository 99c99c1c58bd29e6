#!/usr/bin/env python3
"""Writes tests/data/layouts: tiny random models, and what llama.cpp's converter makes of them.

    layouts.py LLAMA_CPP_SOURCE [NAME...]

NAME/ is a model as transformers or PEFT saves it, and NAME.gguf is its conversion.
"""

import importlib
import json
import logging
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from safetensors.torch import load_file, save_file

DATA = Path(__file__).resolve().parents[1] / "layouts"
SOURCE = Path(sys.argv[1])
sys.path[:0] = [str(SOURCE), str(SOURCE / "gguf-py")]
conversion, gguf = importlib.import_module("conversion"), importlib.import_module("gguf")

# No two counts are alike where a step could confuse them.
SIZES = dict(
    vocab_size=5, hidden_size=12, intermediate_size=7, num_hidden_layers=1, num_attention_heads=3,
    max_position_embeddings=9, pad_token_id=0, bos_token_id=1, eos_token_id=2,
)  # fmt: skip
GQA = SIZES | dict(num_attention_heads=6, num_key_value_heads=2, head_dim=4)
MOE = GQA | dict(num_local_experts=3, num_experts_per_tok=2)
QWEN_MOE = dict(
    num_experts=3, num_experts_per_tok=2, moe_intermediate_size=5, shared_expert_intermediate_size=4
)
ROUTED = dict(
    n_routed_experts=3, num_experts_per_tok=2, moe_intermediate_size=5, n_shared_experts=1,
    first_k_dense_replace=0, n_group=1, topk_group=1,
)  # fmt: skip
HYBRID = GQA | dict(
    num_hidden_layers=2, layer_types=["linear_attention", "full_attention"],
    full_attention_interval=2, linear_num_key_heads=2, linear_num_value_heads=6,
    linear_key_head_dim=3, linear_value_head_dim=2, head_dim=8, num_attention_heads=2,
    num_key_value_heads=1,
)  # fmt: skip
LATENT = SIZES | ROUTED | dict(
    num_key_value_heads=3, kv_lora_rank=6, q_lora_rank=5, qk_nope_head_dim=4, qk_rope_head_dim=2,
    v_head_dim=5,
)  # fmt: skip
TWO_KINDS = dict(num_hidden_layers=2, layer_types=["sliding_attention", "full_attention"])
GEMMA4 = GQA | TWO_KINDS | dict(
    num_attention_heads=2, num_key_value_heads=1, global_head_dim=8, hidden_size_per_layer_input=3,
    vocab_size_per_layer_input=5, enable_moe_block=True, num_experts=2, top_k_experts=1,
    moe_intermediate_size=3,
)  # fmt: skip
T5 = dict(
    vocab_size=5, d_model=12, d_ff=7, d_kv=2, num_heads=3, num_layers=1, n_positions=9,
    relative_attention_num_buckets=4, decoder_start_token_id=0,
)  # fmt: skip
MAMBA = dict(vocab_size=5, hidden_size=12, num_hidden_layers=1, state_size=3)
MROPE = dict(
    rope_type="default", rope_theta=1e4, mrope_section=[1, 1, 1], partial_rotary_factor=0.75
)
BLOCKS = dict(hidden_size=32, vocab_size=2, intermediate_size=1)
FUSED = dict(fuse_qkv=True, fuse_gate_up_exps=True)
Q8_0 = dict(ftype=gguf.LlamaFileType.MOSTLY_Q8_0)

# The class of transformers, its configuration, and the converter's options.
MODELS: dict[str, tuple[str, dict[str, Any], dict[str, Any]]] = {
    "llama_fused": ("LlamaForCausalLM", GQA | dict(attention_bias=True), FUSED),
    "llama4": ("Llama4ForCausalLM", MOE | dict(intermediate_size_mlp=6), {}),
    "granitemoe": (
        "GraniteMoeSharedForCausalLM",
        MOE | dict(hidden_size=24, shared_intermediate_size=2, intermediate_size=2),
        {},
    ),
    "gemma": ("GemmaForCausalLM", GQA, {}),
    "gemma3": ("Gemma3ForCausalLM", GQA, {}),
    "gemma4_moe": ("Gemma4ForCausalLM", GEMMA4, FUSED),
    "phi3": ("Phi3ForCausalLM", SIZES | dict(original_max_position_embeddings=9), {}),
    "starcoder2": ("Starcoder2ForCausalLM", SIZES | dict(num_key_value_heads=1), {}),
    "olmo2": ("Olmo2ForCausalLM", SIZES, {}),
    "olmoe": ("OlmoeForCausalLM", SIZES | dict(num_experts=2, num_experts_per_tok=1), {}),
    "qwen2moe": ("Qwen2MoeForCausalLM", GQA | QWEN_MOE, {}),
    "qwen3next_fused": ("Qwen3NextForCausalLM", HYBRID | QWEN_MOE, FUSED),
    "qwen35_mtp": ("Qwen3_5ForCausalLM", HYBRID | dict(mtp_num_hidden_layers=1), {}),
    "qwen35moe": ("Qwen3_5MoeForCausalLM", HYBRID | QWEN_MOE, {}),
    "qwen35_q8_0": (
        "Qwen3_5ForCausalLM",
        HYBRID | BLOCKS | dict(linear_num_value_heads=4, linear_value_head_dim=32),
        Q8_0,
    ),
    "deepseek3": ("DeepseekV3ForCausalLM", LATENT, {}),
    "deepseek3_q8_0": (
        "DeepseekV3ForCausalLM",
        LATENT | dict(kv_lora_rank=32, qk_nope_head_dim=32),
        Q8_0,
    ),
    "gpt_oss": ("GptOssForCausalLM", MOE, {}),
    "gpt_oss_q8_0": ("GptOssForCausalLM", MOE | BLOCKS | dict(intermediate_size=3), Q8_0),
    "glm4": ("Glm4ForCausalLM", GQA, {}),
    "glm4_mrope": (
        "Glm4ForCausalLM",
        GQA | dict(head_dim=8, num_attention_heads=4, rope_parameters=MROPE),
        {},
    ),
    "glm4moe": ("Glm4MoeForCausalLM", GQA | ROUTED | dict(use_qk_norm=True), {}),
    "mamba": ("MambaForCausalLM", MAMBA, {}),
    "mamba2": ("Mamba2ForCausalLM", MAMBA | dict(num_heads=6, head_dim=4, n_groups=2), {}),
    "bert": ("BertModel", SIZES, {}),
    "distilbert": (
        "DistilBertModel",
        dict(vocab_size=5, dim=12, hidden_dim=7, n_layers=1, n_heads=3, max_position_embeddings=9),
        {},
    ),
    "t5": ("T5ForConditionalGeneration", T5, {}),
    "flan_t5": ("T5ForConditionalGeneration", T5 | dict(feed_forward_proj="gated-gelu"), {}),
    "falcon": (
        "FalconForCausalLM",
        SIZES
        | dict(
            num_attention_heads=6,
            num_kv_heads=2,
            new_decoder_architecture=True,
            max_position_embeddings=2048,
        ),
        {},
    ),
    "gptneox": ("GPTNeoXForCausalLM", SIZES, {}),
    "mixtral_fp8": ("MixtralForCausalLM", MOE, dict(ftype=gguf.LlamaFileType.GUESSED)),
}


def add_prediction_layer(tensors: dict[str, torch.Tensor]) -> None:
    """transformers does not keep it, and published files have it."""
    for name in [name for name in tensors if name.startswith("model.layers.1.")]:
        tensors[name.replace("model.layers.1.", "mtp.layers.0.")] = tensors[name]
    tensors["mtp.fc.weight"] = torch.empty(12, 24)
    for norm in ("norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden"):
        tensors[f"mtp.{norm}.weight"] = torch.empty(12)


def quantise_to_fp8(tensors: dict[str, torch.Tensor]) -> None:
    for name in [name for name in tensors if "_proj." in name or ".experts." in name]:
        scale = tensors[name].float().abs().max() / 448
        tensors[name] = (tensors[name] / scale).to(torch.float8_e4m3fn)
        tensors[name + "_scale_inv"] = scale


def write_model(name: str) -> None:
    class_name, settings, options = MODELS[name]
    model_class, folder = getattr(transformers, class_name), DATA / name
    model_class(model_class.config_class(**settings)).save_pretrained(folder)
    (folder / "generation_config.json").unlink(missing_ok=True)
    config = json.loads((folder / "config.json").read_text()) | {"dtype": "bfloat16"}
    tensors = load_file(folder / "model.safetensors")
    if name.endswith("_mtp"):
        add_prediction_layer(tensors)
    torch.manual_seed(15)
    tensors = {key: (0.2 * torch.randn(t.shape)).bfloat16() for key, t in sorted(tensors.items())}
    if name.endswith("_fp8"):
        quantise_to_fp8(tensors)
        config["quantization_config"] = {"quant_method": "fp8", "activation_scheme": "dynamic"}
    save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config) + "\n")

    converter = conversion.get_model_class(class_name)
    converter.set_vocab = converter._set_vocab_none
    if name.startswith("qwen3"):
        converter.no_mtp = not name.endswith("_mtp")
    tokenizer = folder / "tokenizer.json"  # Gemma 3's embedding is cut to its size.
    tokenizer.write_text(json.dumps({"model": {"vocab": list("abcde")}, "added_tokens": []}))
    options = dict(ftype=gguf.LlamaFileType.MOSTLY_BF16, model_name="tiny") | options
    run = converter(folder, fname_out=DATA / f"{name}.gguf", **options)
    if name == "gptneox":
        run.hparams["rotary_pct"] = 0.25  # The converter knows only this spelling.
    run.write()
    tokenizer.unlink()


def write_adapter() -> None:
    """A LoRA for llama_fused."""
    base = transformers.AutoModelForCausalLM.from_pretrained(DATA / "llama_fused")
    targets = ["embed_tokens", "q_proj", "k_proj", "down_proj"]
    torch.manual_seed(15)
    model = peft.get_peft_model(
        base, peft.LoraConfig(r=2, target_modules=targets, init_lora_weights=False)
    )
    (DATA / "lora").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        model.save_pretrained(scratch, save_embedding_layers=False)
        Path(scratch, "README.md").unlink()  # The converter would copy the base's path from it.
        shutil.copy(Path(scratch, "adapter_model.safetensors"), DATA / "lora")
        script = [sys.executable, SOURCE / "convert_lora_to_gguf.py", scratch, "--outtype", "f32"]
        files = ["--base", DATA / "llama_fused", "--outfile", DATA / "lora.gguf"]
        subprocess.run(script + files, check=True, capture_output=True)


if __name__ == "__main__":
    logging.basicConfig(level=logging.ERROR)
    for each in sys.argv[2:] or [*MODELS, "lora"]:
        write_adapter() if each == "lora" else write_model(each)
