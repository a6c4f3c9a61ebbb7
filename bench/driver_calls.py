"""The CUDA driver calls of a compiled training step and of a decode step. It fails if one waits.

PYTHONPATH=build/python .venv/bin/python bench/driver_calls.py

torch.profiler shows PyTorch's calls and every wait, but few of the calls that go straight to the
driver, as subjit's do. So CUPTI's callbacks count those.
"""

import collections
import contextlib
import ctypes
import functools
import sys
from collections.abc import Callable, Iterator

import torch
import torch.nn.functional as F
from torch import nn

STEPS = 10
LAYERS, HEADS, FEATURES, ROWS, WORDS = 4, 8, 64, 1024, 1000
WIDTH = HEADS * FEATURES
DRIVER_DOMAIN = 1  # CUPTI_CB_DOMAIN_DRIVER_API

Step = Callable[[], object]
compiled = functools.partial(torch.compile, backend="subjit")


class CallbackData(ctypes.Structure):
    """The start of CUpti_CallbackData."""

    _fields_ = (("is_exit", ctypes.c_int), ("function", ctypes.c_char_p))


@contextlib.contextmanager
def driver_calls() -> Iterator[collections.Counter[str]]:
    calls: collections.Counter[str] = collections.Counter()

    def count(_user: int, _domain: int, _id: int, data: int) -> None:
        call = CallbackData.from_address(data)
        if not call.is_exit:
            calls[call.function.decode()] += 1

    cupti = ctypes.CDLL(f"libcupti.so.{str(torch.version.cuda).partition('.')[0]}")
    arguments = ctypes.c_void_p, ctypes.c_int, ctypes.c_uint32, ctypes.c_void_p
    callback, subscriber = ctypes.CFUNCTYPE(None, *arguments)(count), ctypes.c_void_p()
    if status := cupti.cuptiSubscribe(ctypes.byref(subscriber), callback, None):
        raise RuntimeError(f"cuptiSubscribe gave {status}; is another profiler running?")
    cupti.cuptiEnableDomain(1, subscriber, DRIVER_DOMAIN)
    try:
        yield calls
    finally:
        cupti.cuptiUnsubscribe(subscriber)


def profiled_calls(step: Step) -> collections.Counter[str]:
    """Those made during the steps, and not by the profiler as it stops."""
    config = torch._C._profiler._ExperimentalConfig(enable_cuda_sync_events=True)
    profile = torch.profiler.profile(experimental_config=config)
    with profile, torch.profiler.record_function("steps"):
        repeat(step)
    events = profile.events()
    end = min(event.time_range.end for event in events if event.name == "steps")
    names = (event.name for event in events if event.time_range.start <= end)
    # CUPTI files cuEventQuery, which never waits, under this name too. Callbacks tell them apart.
    names = (name for name in names if name != "Event Sync")
    return collections.Counter(n for n in names if n.startswith(("cuda", "cuL")) or "Sync" in n)


def repeat(step: Step) -> None:
    for _ in range(STEPS):
        step()


def training_step() -> Step:
    layer = nn.TransformerEncoderLayer(WIDTH, HEADS, dropout=0, batch_first=True)
    model = nn.Sequential(nn.Embedding(WORDS, WIDTH), layer, nn.Linear(WIDTH, WORDS))
    optimizer, words = torch.optim.AdamW(model.parameters()), torch.randint(WORDS, (8, 128))
    loss_of = compiled(lambda x: F.cross_entropy(model(x).flatten(0, 1), x.flatten()))
    update = compiled(lambda: optimizer.step())

    def step() -> None:
        optimizer.zero_grad()
        loss_of(words).backward()
        update()

    return step


def decode_step() -> Step:
    table, weights = torch.randn(WORDS, WIDTH), torch.randn(LAYERS, WIDTH, 3 * WIDTH) / WIDTH
    caches = [[torch.zeros(1, HEADS, ROWS, FEATURES) for _ in "kv"] for _ in range(LAYERS)]
    word, position = torch.tensor([1]), torch.tensor([0])

    def step() -> None:
        x, is_past = table[word], torch.arange(ROWS, device=word.device)[None] <= position
        for weight, (keys, values) in zip(weights, caches, strict=True):
            q, k, v = (x @ weight).view(3, 1, HEADS, 1, FEATURES)
            keys.index_copy_(2, position, k)
            values.index_copy_(2, position, v)
            x = x + F.scaled_dot_product_attention(q, keys, values, is_past).view(1, WIDTH)
        word.copy_((x @ table.T).argmax(1))
        position.add_(1)

    fast: Step = compiled(step, fullgraph=True)
    return fast


def waits(title: str, calls: collections.Counter[str]) -> bool:
    print(
        f"{title}, per step:",
        *(f"  {n / STEPS:g} {name}" for name, n in calls.most_common()),
        sep="\n",
    )
    return any(word in name for name in calls for word in ("Sync", "MemAlloc", "MemFree", "DtoH"))


def main() -> int:
    with torch.device("cuda"):
        steps = {"training": training_step(), "decode": decode_step()}
    found = []
    for name, step in steps.items():
        repeat(step)
        torch.cuda.set_sync_debug_mode("error")
        with driver_calls() as calls:
            repeat(step)
        torch.cuda.set_sync_debug_mode("default")
        found.append(waits(f"{name}: driver calls", calls))
    # Once the profiler has run, it keeps CUPTI's one subscription.
    found += [
        waits(f"{name}: torch.profiler", profiled_calls(step)) for name, step in steps.items()
    ]
    return int(any(found))


if __name__ == "__main__":
    sys.exit(main())
