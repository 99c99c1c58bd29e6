"""Writes tests/data/adapters: LoRA adapters, their bases, and what PEFT makes of the two.

The files in merged/ hold only the tensors that differ from the base's. tuned/ is the whole of
one merged model, for the fine-tune guide.
"""

import json
import shutil
import tempfile
from pathlib import Path

import peft
import torch
import transformers
from safetensors.torch import load_file, save_file
from torch import nn

OUT = Path(__file__).resolve().parents[1] / "adapters"
LLAMA = {
    "vocab_size": 10,
    "hidden_size": 4,
    "intermediate_size": 6,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
}
GPT2 = {"vocab_size": 10, "n_embd": 4, "n_layer": 1, "n_head": 2, "n_positions": 4, "n_inner": 6}
EMBEDDINGS = ["embed_tokens", "lm_head"]

# The base, and the arguments of LoraConfig.
CASES = {
    "plain": ("llama", {"target_modules": ["q_proj", "v_proj"]}),
    "patterns": (
        "llama",
        {
            "target_modules": r".*\.(q|v|up)_proj",
            "exclude_modules": ["layers.0.mlp.up_proj"],
            "use_rslora": True,
            "rank_pattern": {"v_proj": 1, r"layers\.1\..*": 3},
            "alpha_pattern": {"^model.layers.0.self_attn.q_proj": 1.5, "proj": 99},
        },
    ),
    "dora": ("llama", {"target_modules": ["down_proj", *EMBEDDINGS], "use_dora": True}),
    "saved": (
        "llama",
        {
            "target_modules": ["o_proj"],
            "layers_to_transform": 1,
            "modules_to_save": ["lm_head", "input_layernorm"],
        },
    ),
    "tied_targets": ("tied", {"target_modules": EMBEDDINGS}),
    "tied_saved_head": ("tied", {"target_modules": ["k_proj"], "modules_to_save": ["lm_head"]}),
    "tied_saved_embedding": (
        "tied",
        {"target_modules": ["k_proj"], "modules_to_save": ["embed_tokens"]},
    ),
    "tied_kept": (
        "tied",
        {"target_modules": ["k_proj"], "modules_to_save": EMBEDDINGS, "ensure_weight_tying": True},
    ),
    "tokens": ("tied", {"target_modules": ["k_proj"], "trainable_token_indices": [7, 0, 9]}),
    "gpt2_biases": (
        "gpt2",
        {"target_modules": ["c_proj", "c_attn"], "bias": "all", "lora_bias": True},
    ),
    "gpt2_dora": ("gpt2", {"target_modules": ["c_proj", "lm_head"], "use_dora": True}),
    "layers": ("layers", {"target_modules": ["conv1", "conv2", "conv3", "attention"]}),
    "layers_dora": ("layers", {"target_modules": ["conv1", "conv2", "conv3"], "use_dora": True}),
}


def make_base(kind: str) -> nn.Module:
    torch.manual_seed(0)
    if kind == "layers":
        model = nn.Module()
        model.conv1, model.conv2 = nn.Conv1d(2, 3, 2), nn.Conv2d(3, 2, (2, 3))
        model.conv3, model.attention = nn.Conv3d(2, 2, 2), nn.MultiheadAttention(4, 2)
        return model
    if kind == "gpt2":
        return transformers.GPT2LMHeadModel(transformers.GPT2Config(**GPT2))
    config = transformers.LlamaConfig(**LLAMA, tie_word_embeddings=kind == "tied")
    return transformers.LlamaForCausalLM(config)


def save(model: nn.Module, folder: Path) -> dict[str, torch.Tensor]:
    folder.mkdir(parents=True, exist_ok=True)
    if isinstance(model, transformers.PreTrainedModel):
        model.save_pretrained(folder)
        (folder / "generation_config.json").unlink()
    else:
        save_file(model.state_dict(), folder / "model.safetensors")
    return load_file(folder / "model.safetensors")


def write_adapter(base: nn.Module, options: dict, folder: Path, **how: bool) -> None:
    model = peft.get_peft_model(base, peft.LoraConfig(**{"r": 2, "lora_alpha": 5, **options}))
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.requires_grad:
                parameter += 0.05 * torch.randn_like(parameter)
    model.save_pretrained(folder, **how)
    (folder / "README.md").unlink()


def main() -> None:
    shutil.rmtree(OUT, ignore_errors=True)
    for name, (kind, options) in CASES.items():
        before = save(make_base(kind), OUT / "bases" / kind)
        write_adapter(make_base(kind), options, OUT / name, safe_serialization=name != "saved")
        merged = peft.PeftModel.from_pretrained(make_base(kind), OUT / name).merge_and_unload()
        with tempfile.TemporaryDirectory() as scratch:
            after = save(merged, Path(scratch))
        if name == "plain":
            save(merged, OUT / "tuned")
        assert before.keys() <= after.keys()
        changed = {k: v for k, v in after.items() if k not in before or not v.equal(before[k])}
        (OUT / "merged").mkdir(exist_ok=True)
        save_file(changed, OUT / "merged" / f"{name}.safetensors")
    bases = {name: kind for name, (kind, _) in CASES.items()}
    (OUT / "cases.json").write_text(json.dumps(bases, indent=1) + "\n")


if __name__ == "__main__":
    main()
