"""Writes a small transformer's weights, and what it computes for a few tokens."""

from collections import OrderedDict
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn

VOCABULARY, WIDTH, HEADS, LAYERS = 40, 16, 2, 2


def dump(model: nn.Module, tokens: torch.Tensor, path: Path) -> None:
    """Saves each module's output in the order of computing, which torch.save keeps."""
    seen = {"tokens": tokens}
    for name, module in model.named_modules():
        if name:
            module.register_forward_hook(
                lambda _module, _inputs, out, name=name: seen.update({name: out.clone()})
            )
    with torch.no_grad():
        model.eval()(tokens)
    torch.save(seen, path)


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(2 * WIDTH, WIDTH)
        self.act = nn.GELU()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.qkv(self.norm1(x)).view(len(x), 3, HEADS, -1).permute(1, 2, 0, 3)
        heads = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(heads.transpose(0, 1).flatten(1))
        return x + self.down(self.act(self.up(self.norm2(x))))


def main() -> None:
    torch.manual_seed(0)
    parts = {
        "embed": nn.Embedding(VOCABULARY, WIDTH),
        "layers": nn.Sequential(*(Block() for _ in range(LAYERS))),
        "norm": nn.LayerNorm(WIDTH),
        "head": nn.Linear(WIDTH, VOCABULARY),
    }
    model = nn.Sequential(OrderedDict(parts))
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    here = Path(__file__).parent
    save_file(model.state_dict(), here / "model.safetensors")
    dump(model, torch.randint(VOCABULARY, (6,)), here / "golden.pt")


if __name__ == "__main__":
    main()
