"""Trains a small convolutional model to read symbols from a noisy signal, with CTC loss.

    python examples/train_ctc.py [--device cuda]

subjit compiles the model and its gradients. The loss stays in PyTorch, between those launches.
"""

import argparse

import subjit.torch
import torch
from torch import nn

SYMBOLS, FEATURES, FRAMES_PER_SYMBOL = 10, 16, 6
BLANK = 0


def make_model() -> nn.Module:
    def block(inputs: int, stride: int) -> list[nn.Module]:
        return [nn.Conv1d(inputs, 64, 5, stride, 2, bias=False), nn.BatchNorm1d(64), nn.GELU()]

    return nn.Sequential(*block(FEATURES, 2), *block(64, 1), nn.Conv1d(64, 1 + SYMBOLS, 1))


def make_batch(sounds: torch.Tensor, size: int = 16, length: int = 8) -> list[torch.Tensor]:
    """Each symbol sounds for half of its frames."""
    labels = torch.randint(1, 1 + SYMBOLS, (size, length), device=sounds.device)
    frames = torch.stack([labels, torch.full_like(labels, BLANK)], 2).flatten(1)
    signal = sounds[frames.repeat_interleave(FRAMES_PER_SYMBOL // 2, 1)].transpose(1, 2)
    return [signal + 0.5 * torch.randn_like(signal), labels]


def loss_of(model: nn.Module, signal: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    scores = model(signal).permute(2, 0, 1).log_softmax(2)
    steps, size, _ = scores.shape
    return nn.functional.ctc_loss(scores, labels, [steps] * size, [labels.shape[1]] * size, BLANK)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device

    torch.manual_seed(0)
    model, sounds = make_model().to(device), torch.randn(1 + SYMBOLS, FEATURES, device=device)
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    compiled = torch.compile(loss_of, backend="subjit")
    with subjit.torch.record() as partitions:
        for step in range(201):
            loss = compiled(model, *make_batch(sounds))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if step % 50 == 0:
                print(f"step {step}: loss {loss.item():.3f}")
    print(*partitions, sep="\n")


if __name__ == "__main__":
    main()
