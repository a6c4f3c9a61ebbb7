"""Answers a prompt with the model that export.py wrote, taking the likeliest token at each step.

    python examples/generate_text/generate.py FOLDER "Why is the sky blue?"

SUBJIT_DEVICE=cuda runs it on a GPU.
"""

import argparse
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import subjit
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream


def generate(session: subjit.Session, tokens: list[int]) -> Iterator[int]:
    """The tokens that follow, without end. Their keys and values stay in the state."""
    pairs, empty = {}, {}
    for past, present in zip(session.inputs[1:], session.outputs[1:], strict=True):
        pairs[past.name] = present.name
        shape = [size if isinstance(size, int) else 0 for size in past.shape or ()]
        empty[past.name] = np.zeros(shape, np.float32)
    state = subjit.State(session, pairs, empty)
    while True:
        logits = state.run({"tokens": np.array([tokens])})["logits"]
        tokens = [int(np.argmax(logits))]
        yield tokens[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("prompt")
    parser.add_argument("count", type=int, nargs="?", default=256, help="the most tokens")
    parser.add_argument("--ids", action="store_true", help="print the prompt's ids, then the new")
    args = parser.parse_args()
    if args.count < 0:
        parser.error("count cannot be negative")

    chat = (args.folder / "chat.txt").read_text().replace("{prompt}", args.prompt)
    tokenizer = Tokenizer.from_file(str(args.folder / "tokenizer.json"))
    prompt, stop = tokenizer.encode(chat).ids, tokenizer.token_to_id("<|im_end|>")
    if args.ids:
        print(*prompt)
    tokens = generate(subjit.Session(args.folder / "model.onnx"), prompt)
    stream = DecodeStream(skip_special_tokens=False)
    for token in itertools.islice(tokens, args.count):
        if token == stop:
            break
        print(f"{token} " if args.ids else stream.step(tokenizer, token) or "", end="", flush=True)
    print()


if __name__ == "__main__":
    try:
        main()
    except (OSError, subjit.Error) as error:
        sys.exit(str(error))
