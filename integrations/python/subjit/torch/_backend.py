"""From Dynamo's graph to the forward and backward graphs of AOTAutograd, and each to launches."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func

from subjit._session import OptionValue
from subjit.torch._assemble import assemble
from subjit.torch._decompositions import decompositions
from subjit.torch._report import publish
from subjit.torch._saved import split_joint_graph
from subjit.torch._translate import partition

_MODES = ("default", "lite", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, OptionValue] | None = None,
    name: str | None = None,
) -> Any:
    """`options` are the library's. Each graph's tensors choose its device.

    `mode` tunes Inductor and `name` labels its output, so neither changes anything here.
    """
    if mode is not None and mode not in _MODES:
        raise ValueError(f'there is no mode "{mode}"; the modes are {", ".join(_MODES)}')

    def compiler(kind: str) -> Callable[..., Any]:
        return lambda graph, _: make_boxed_func(compile_graph(graph, kind, options or {}).forward)

    return aot_autograd(
        fw_compiler=compiler("forward"),
        bw_compiler=compiler("backward"),
        inference_compiler=compiler("inference"),
        decompositions=decompositions(),
        partition_fn=split_joint_graph,
        keep_inference_input_mutations=True,
    )(module, example_inputs)


def compile_graph(
    module: fx.GraphModule, kind: str, options: Mapping[str, OptionValue]
) -> fx.GraphModule:
    """`module` holds ATen ops, and each of its nodes has an example value."""
    graph = copy.deepcopy(module.graph)
    translation, steps = partition(graph, options)
    publish(kind, translation, steps)
    return assemble(module, graph, translation, steps, is_inference=kind == "inference")
