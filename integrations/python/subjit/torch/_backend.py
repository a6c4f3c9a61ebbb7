"""From Dynamo's graph to the forward and backward graphs of AOTAutograd, and each to launches."""

import copy
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

from torch import fx
from torch._dynamo.backends.common import aot_autograd

from subjit._session import OptionValue
from subjit.torch._assemble import assemble
from subjit.torch._attention import capturing, inline_attention
from subjit.torch._cache import CompiledGraph, cached_compiler, caching
from subjit.torch._decompositions import decompositions
from subjit.torch._frozen import frozen_inputs, frozen_positions
from subjit.torch._launches import Launches
from subjit.torch._random import random_rules, share_key
from subjit.torch._report import Partition, describe, publish
from subjit.torch._saved import split_joint_graph
from subjit.torch._strided import resolve_strided
from subjit.torch._subgraphs import lower_bodies
from subjit.torch._translate import partition

_MODES = ("default", "lite", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")
_TUNE_SECONDS = 20


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, OptionValue] | None = None,
    name: str | None = None,
) -> Any:
    """`options` are "fallback_random", "frozen_parameters", "tune_seconds" and the library's. Each
    graph's tensors choose its device.

    The "max-autotune" modes tune each launch in its first call. `name` changes nothing.
    """
    if mode is not None and mode not in _MODES:
        raise ValueError(f'there is no mode "{mode}"; the modes are {", ".join(_MODES)}')
    options = dict(options or {})
    fallback_random = _pop_flag(options, "fallback_random")
    tune_seconds = _pop_tune_seconds(options, mode)
    frozen = frozen_positions(example_inputs) if _pop_flag(options, "frozen_parameters") else {}

    def compiler(kind: str) -> Any:
        return cached_compiler(
            lambda graph: compile_graph(graph, kind, options, frozen.get(kind, ()), tune_seconds)
        )

    compile_module = aot_autograd(
        fw_compiler=compiler("forward"),
        bw_compiler=compiler("backward"),
        inference_compiler=compiler("inference"),
        decompositions=decompositions() | ({} if fallback_random else random_rules()),
        partition_fn=split_joint_graph,
        keep_inference_input_mutations=True,
    )
    with (
        caching(
            module,
            {**options, "fallback_random": fallback_random, "tune": str(tune_seconds)},
            frozen,
        ),
        capturing(not fallback_random),
    ):
        return compile_module(module, example_inputs)


def _pop_flag(options: dict[str, OptionValue], name: str) -> bool:
    value = options.pop(name, False)
    if not isinstance(value, bool):
        raise ValueError(f'the option "{name}" is {value!r}; expected True or False')
    return value


def _pop_tune_seconds(options: dict[str, OptionValue], mode: str | None) -> float:
    """PyTorch refuses a mode together with options, so the option alone asks for tuning too."""
    default = _TUNE_SECONDS if mode is not None and mode.startswith("max-autotune") else 0
    value: object = options.pop("tune_seconds", default)
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < math.inf:
        raise ValueError(f'the option "tune_seconds" is {value!r}; expected a number from 0 up')
    return value


def compile_graph(
    module: fx.GraphModule,
    kind: str,
    options: Mapping[str, OptionValue],
    frozen: Sequence[int] = (),
    tune_seconds: float = 0,
) -> CompiledGraph:
    """`module` holds ATen ops, and each of its nodes has an example value. `frozen` has positions
    among the inputs of Dynamo's graph."""
    reports: list[Partition] = []
    follows_torch = options.get("threads") is None and not os.environ.get("SUBJIT_THREADS")

    def compile_module(module: fx.GraphModule, frozen: Sequence[int] = ()) -> fx.GraphModule:
        graph, is_inference = copy.deepcopy(module.graph), kind == "inference"
        module = lower_bodies(module, graph, compile_module)
        share_key(graph)
        resolve_strided(graph)
        units = inline_attention(module, graph, decompositions())
        translation, steps = partition(graph, units, options)
        launches = Launches(translation.builder.graph.history, steps)
        if constants := frozen_inputs(graph, frozen, translation.mutations):
            launches = launches.with_constants(constants)
        reports.append(describe(kind, translation, launches.steps))
        publish(reports[-1])
        return assemble(
            module, graph, translation, launches, is_inference, follows_torch, tune_seconds
        )

    return CompiledGraph(compile_module(module, frozen), reports)
