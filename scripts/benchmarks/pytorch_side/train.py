"""Trains the benchmark's model with PyTorch's `nn.Transformer`, and logs as t2x-trainer does.

Usage: train.py WIDTH LAYERS HEADS STEPS MODE

MODE is eager, compiled, or fallback_random, which compiles everything except the random numbers.
"""

import random
import sys
import time
from pathlib import Path

import torch
from torch import nn

VOCAB_SIZE, BATCH_TOKENS, PAD_ID, EOS_ID, MAX_LENGTH = 8192, 2048, 0, 1, 256


class Translator(nn.Module):
    def __init__(self, width, layers, heads):
        super().__init__()
        self.table, self.scale = nn.Embedding(VOCAB_SIZE, width), width**0.5
        nn.init.normal_(self.table.weight, 0, 1 / self.scale)
        angles = torch.arange(MAX_LENGTH)[:, None] * torch.logspace(0, -4, width // 2)
        self.register_buffer("positions", torch.cat([angles.sin(), angles.cos()], 1))
        self.dropout = nn.Dropout(0.1)
        self.body = nn.Transformer(
            width, heads, layers, layers, 4 * width, 0.1, batch_first=True, norm_first=True
        )

    def embed(self, ids):
        return self.dropout(self.table(ids) * self.scale + self.positions[: ids.shape[1]])

    def forward(self, source, previous, real_places, labels):
        padding, length = source == PAD_ID, previous.shape[1]
        hidden = self.body(
            self.embed(source),
            self.embed(previous),
            tgt_mask=torch.ones(length, length, dtype=torch.bool).triu(1),
            src_key_padding_mask=padding,
            memory_key_padding_mask=padding,
            tgt_is_causal=True,
        )
        logits = hidden.flatten(0, 1)[real_places] @ self.table.weight.T
        return nn.functional.cross_entropy(logits, labels, label_smoothing=0.1)


def read(side):
    lines = Path(f"ids/train.{side}").read_text().splitlines()
    return [[*map(int, line.split()), EOS_ID] for line in lines]


def batches():
    """Yields padded sources and targets of similar length, in a random order, without end."""
    pairs = list(zip(read("source"), read("target"), strict=True))
    while True:
        random.shuffle(pairs)
        groups = [[]]
        for pair in sorted(pairs, key=lambda pair: max(map(len, pair))):
            if (len(groups[-1]) + 1) * max(map(len, pair)) > BATCH_TOKENS:
                groups.append([])
            groups[-1].append(pair)
        for group in random.sample(groups, len(groups)):
            sides = [list(map(torch.tensor, side)) for side in zip(*group, strict=True)]
            yield [nn.utils.rnn.pad_sequence(side, batch_first=True) for side in sides]


def main(width, layers, heads, steps, mode):
    random.seed(1)
    model = Translator(width, layers, heads)
    optimizer = torch.optim.Adam(model.parameters(), betas=(0.9, 0.997), eps=1e-9, fused=True)
    options = {"fallback_random": True} if mode == "fallback_random" else None
    loss_of = model if mode == "eager" else torch.compile(model, dynamic=True, options=options)
    started, tokens = time.monotonic(), 0
    for step, (source, target) in zip(range(1, steps + 1), batches(), strict=False):
        optimizer.param_groups[0]["lr"] = 1.2 * width**-0.5 * min(step * 600**-1.5, step**-0.5)
        places = (target.flatten() != PAD_ID).nonzero()[:, 0]
        previous = nn.functional.pad(target[:, :-1], (1, 0))
        loss = loss_of(source, previous, places, target.flatten()[places])
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        tokens += len(places)
        if step == 1 or step % 10 == 0:
            seconds = time.monotonic() - started
            rates = f"steps/s {10 / seconds:.6f}  tokens/s {tokens / seconds:.3f}"
            print(f"step {step}  loss {loss.item():.3f}  {rates}", flush=True)
            started, tokens = time.monotonic(), 0


if __name__ == "__main__":
    main(*map(int, sys.argv[1:5]), sys.argv[5])
