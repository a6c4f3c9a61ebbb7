"""Checks that both programs of examples/generate_text give Transformers' tokens with SmolLM2."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = ROOT / "examples/generate_text"
PROMPTS = [
    "Why is the sky blue? Explain it in detail.",
    "Zoë's café opened in 1987,  near 東京.\n\nWrite a long story about it! 🙂",
]
COUNT = 64


def from_transformers() -> Iterator[list[list[int]]]:
    """Per prompt, its ids and the new ones. The weights are widened to float32, as the export's."""
    import transformers

    repository = "HuggingFaceTB/SmolLM2-135M-Instruct"
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    model = transformers.AutoModelForCausalLM.from_pretrained(repository, dtype="float32")
    for prompt in PROMPTS:
        inputs = tokenizer.apply_chat_template(
            [{"role": "user", "content": prompt}], add_generation_prompt=True, return_tensors="pt"
        )
        ids = model.generate(**inputs, max_new_tokens=COUNT, do_sample=False)[0].tolist()
        length = inputs["input_ids"].shape[1]
        yield [ids[:length], ids[length:]]


def check_examples(folder: Path, device: str) -> Iterator[tuple[bool, str, str, str]]:
    """Whether a case passed, its program, its name, and what was seen."""
    subprocess.run([sys.executable, EXAMPLE / "export.py", folder], check=True)
    variables = os.environ | {"PYTHONPATH": str(ROOT / "build/python"), "SUBJIT_DEVICE": device}
    programs = {
        "smollm2.python": [sys.executable, str(EXAMPLE / "generate.py")],
        "smollm2.c++": [str(ROOT / "build/bin/generate_text")],
    }
    for prompt, want in zip(PROMPTS, list(from_transformers()), strict=True):
        for name, program in programs.items():
            command = [*program, str(folder), prompt, str(COUNT), "--ids"]
            done = subprocess.run(command, env=variables, capture_output=True, text=True)
            got = [[int(word) for word in line.split()] for line in done.stdout.splitlines()]
            passed = done.returncode == 0 and got == want and len(want[1]) == COUNT
            detail = f"{COUNT} tokens are equal" if passed else f"{got} for {want} {done.stderr}"
            yield passed, name, f"{len(want[0])} tokens", detail
