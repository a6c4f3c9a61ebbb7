"""Decodes with GPT-2, and tells at which steps code was generated."""

import tempfile

import numpy as np
import subjit
from check import EXPORTS, model_files

PROMPT = 8
STEPS = 200


def decode(session: subjit.Session) -> dict[int, int]:
    """The kernels that were compiled, by step. Step 0 is the prompt's."""
    names = [value.name for value in session.inputs if value.name.startswith("past.")]
    past = [np.zeros((1, 12, 0, 64), np.float32)] * len(names)
    tokens = np.arange(PROMPT)[None]
    compiled = {}
    for step in range(1 + STEPS):
        start, before = past[0].shape[2], subjit.counters()["kernels_compiled"]
        feeds = {
            "input_ids": tokens,
            "attention_mask": np.ones((1, start + tokens.size), np.int64),
            "position_ids": start + np.arange(tokens.size)[None],
        }
        logits, *past = session.run(feeds | dict(zip(names, past, strict=True))).values()
        tokens = logits[:, -1:].argmax(-1)
        if count := int(subjit.counters()["kernels_compiled"] - before):
            compiled[step] = count
    return compiled


if __name__ == "__main__":
    for path in model_files("gpt2", EXPORTS):
        with tempfile.TemporaryDirectory() as cache:
            print(f"{path.stem}: kernels by step:", decode(subjit.Session(path, cache_dir=cache)))
