"""From Dynamo's graph to the forward and backward graphs of AOTAutograd, and each to launches."""

import contextlib
import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch._ops import HigherOrderOperator

from subjit._session import OptionValue
from subjit.torch._assemble import assemble
from subjit.torch._attention import capturing, inline_attention
from subjit.torch._decompositions import decompositions
from subjit.torch._random import random_rules, share_key
from subjit.torch._report import publish
from subjit.torch._saved import split_joint_graph
from subjit.torch._translate import partition

_MODES = ("default", "lite", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")
_CONTROL_FLOW = ("cond", "invoke_subgraph", "map_impl", "scan", "while_loop")


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, OptionValue] | None = None,
    name: str | None = None,
) -> Any:
    """`options` are the library's, and "fallback_random". Each graph's tensors choose its device.

    `mode` tunes Inductor and `name` labels its output, so neither changes anything here.
    """
    if mode is not None and mode not in _MODES:
        raise ValueError(f'there is no mode "{mode}"; the modes are {", ".join(_MODES)}')
    options = dict(options or {})
    fallback_random = options.pop("fallback_random", False)
    if fallback_random not in (False, True):
        raise ValueError(f'the option "fallback_random" is {fallback_random!r}; expected a bool')

    def compiler(kind: str) -> Callable[..., Any]:
        return lambda graph, _: make_boxed_func(compile_graph(graph, kind, options).forward)

    # PyTorch runs these ops' subgraphs itself, and its own attention is the better one there.
    takes_attention = not _has_control_flow(module)
    compile_module = aot_autograd(
        fw_compiler=compiler("forward"),
        bw_compiler=compiler("backward"),
        inference_compiler=compiler("inference"),
        decompositions=decompositions(takes_attention)
        | ({} if fallback_random else random_rules()),
        partition_fn=split_joint_graph,
        keep_inference_input_mutations=True,
    )
    with capturing(not fallback_random) if takes_attention else contextlib.nullcontext():
        return compile_module(module, example_inputs)


def _has_control_flow(module: fx.GraphModule) -> bool:
    """Whether some attention may be in a subgraph that is not inlined."""
    modules = [each for each in module.modules() if isinstance(each, fx.GraphModule)]
    return any(
        isinstance(node.target, HigherOrderOperator) and node.target.name() in _CONTROL_FLOW
        for each in modules
        for node in each.graph.nodes
    )


def compile_graph(
    module: fx.GraphModule, kind: str, options: Mapping[str, OptionValue]
) -> fx.GraphModule:
    """`module` holds ATen ops, and each of its nodes has an example value."""
    graph = copy.deepcopy(module.graph)
    share_key(graph)
    units = inline_attention(module, graph, decompositions())
    translation, steps = partition(graph, units, options)
    publish(kind, translation, steps)
    return assemble(module, graph, translation, steps, is_inference=kind == "inference")
