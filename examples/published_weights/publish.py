"""Trains three tiny models at two precisions, and publishes them under data/ with manifests."""

import json
import shutil
from pathlib import Path

import numpy as np
import torch
from torch import nn

DATA = Path(__file__).resolve().parent / "data"
MODELS = [("gru-small", "gru", 6), ("gru-wide", "gru", 12), ("conv", "conv", 8)]


class Recurrent(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.mixer = nn.GRU(1, width, batch_first=True)
        self.head = nn.Linear(width, 1)

    def forward(self, series: torch.Tensor) -> torch.Tensor:
        forecast: torch.Tensor = self.head(self.mixer(series)[0])
        return forecast


class Convolutional(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.mixer = nn.Conv1d(1, width, 3, padding=1)
        self.norm = nn.BatchNorm1d(width)
        self.head = nn.Linear(width, 1)

    def forward(self, series: torch.Tensor) -> torch.Tensor:
        features = self.norm(self.mixer(series.transpose(1, 2))).relu()
        forecast: torch.Tensor = self.head(features.transpose(1, 2))
        return forecast


def train(model: nn.Module, series: torch.Tensor) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    for _ in range(50):
        optimizer.zero_grad()
        nn.functional.mse_loss(model(series[:, :-1]), series[:, 1:]).backward()
        optimizer.step()


def publish(run: str, dtype: torch.dtype, series: torch.Tensor) -> None:
    entries = []
    for name, architecture, width in MODELS:
        model = {"gru": Recurrent, "conv": Convolutional}[architecture](width)
        train(model, series)
        folder = DATA / run / name
        folder.mkdir(parents=True)
        torch.save(
            {"steps": 50, "model": model.eval().to(dtype).state_dict()}, folder / "weights.pt"
        )
        np.save(folder / "forecast.npy", model.float()(series).detach().numpy())
        entries.append(
            {
                "name": name,
                "architecture": architecture,
                "width": width,
                "n_params": sum(parameter.numel() for parameter in model.parameters()),
                "weights_from": "trained from seed 0",
            }
        )
    np.save(DATA / run / "series.npy", series.numpy())
    manifest = {"precision": run, "models": entries}
    (DATA / run / "manifest.json").write_text(json.dumps(manifest, indent=2) + "\n")


def main() -> None:
    shutil.rmtree(DATA, ignore_errors=True)
    series = torch.arange(32.0).reshape(2, 16, 1).sin()
    for run, dtype in (("float32", torch.float32), ("bfloat16", torch.bfloat16)):
        torch.manual_seed(0)
        publish(run, dtype, series)


if __name__ == "__main__":
    main()
