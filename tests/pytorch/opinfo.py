"""Runs PyTorch's OpInfo database through the back end, with gradients, against eager mode.

    python tests/pytorch/opinfo.py [--samples N] [--seed N] [--dtypes float32,int64] [NAME...]

It lists each op that is not wholly compiled, with the cause, and then the counts. The exit status
is 1 if any is wrong. An op is wholly compiled if no sample leaves PyTorch a node in either pass.
"""

import argparse
import collections
import random
import sys
import warnings

import subjit.torch
import torch
from subjit.torch._backend import compile_graph
from subjit.torch._decompositions import decompositions
from subjit.torch._ops import is_random
from subjit.torch._saved import split_joint_graph
from torch._functorch.aot_autograd import aot_function
from torch._functorch.compilers import nop
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

INFOS = {info.full_name: info for info in op_db}

# From the best to the worst. An op gets the worst verdict of its samples that PyTorch traces.
UNTRACED, VIEWS, COMPILED, PARTLY, WRONG = VERDICTS = (
    "not traced by PyTorch",
    "only views",
    "wholly compiled",
    "partly or not compiled",
    "wrong",
)


def compiled(function, dynamic=False, inspect=lambda module: None):
    """As torch.compile does it, less Dynamo."""

    def compiler(module, _):
        inspect(module)
        return compile_graph(module, "forward", {"disk_cache": False})

    return aot_function(
        function,
        compiler,
        partition_fn=split_joint_graph,
        decompositions=decompositions(),
        dynamic=dynamic,
    )


def outcome(function, tensors, widen=False):
    """The results, and then the gradients of a seeded sum of them."""

    def copy(x):
        if widen and x.is_floating_point():
            return x.detach().double().requires_grad_(x.requires_grad)
        return x.detach().requires_grad_() if x.requires_grad else x.clone()

    tensors = [*map(copy, tensors)]
    torch.manual_seed(0)
    results = [y for y in pytree.tree_leaves(function(*tensors)) if y is not None]
    results = [*map(torch.as_tensor, results)]
    roots = [y for y in results if y.requires_grad]
    if not roots:
        return results
    torch.manual_seed(0)
    seeds = [torch.randint(-8, 9, y.shape).to(y) / 4 for y in roots]
    leaves = [x for x in tensors if x.requires_grad]
    return [*results, *torch.autograd.grad(roots, leaves, seeds, materialize_grads=True)]


def compare(candidate, function, tensors, has_values=True):
    """Floats are as in eager mode, or at most twice as far from float64's as eager's are."""
    gots, wants = outcome(candidate, tensors), outcome(function, tensors)
    for position, (got, want) in enumerate(zip(gots, wants, strict=True)):
        assert (got.dtype, got.shape) == (want.dtype, want.shape), (position, got, want)
        got, want = got.to_dense(), want.to_dense()
        is_exact = not (got.is_floating_point() or got.is_complex())
        bound = 0 if is_exact else max(1e-4, 4 * torch.finfo(got.dtype).eps)
        if got.dtype == torch.float64:
            bound = 1e-9
        if not has_values or got.isclose(want, bound, bound, equal_nan=True).all():
            continue
        assert not is_exact, (position, got, want)
        truth = outcome(function, tensors, widen=True)[position]
        limit = max(bound * truth.norm(), 2 * (want - truth).norm())
        assert (got - truth).norm() <= limit, (position, got, want)


def as_function(info, sample):
    """The op as a function of the sample's tensors, and those."""
    leaves, spec = pytree.tree_flatten((sample.input, sample.args, sample.kwargs))

    def function(*tensors):
        rest = iter(tensors)
        filled = [next(rest) if isinstance(x, torch.Tensor) else x for x in leaves]
        first, args, kwargs = pytree.tree_unflatten(filled, spec)
        return info.op(first, *args, **kwargs)

    return function, [x for x in leaves if isinstance(x, torch.Tensor)]


def pick_samples(info, device, dtype, count, seed):
    differentiate = (
        info.supports_autograd
        and dtype.is_floating_point
        and dtype in info.supported_backward_dtypes(device)
    )
    samples = list(info.sample_inputs(device, dtype, requires_grad=differentiate))
    return random.Random(seed).sample(samples, min(count, len(samples)))


class Watcher(TorchDispatchMode):
    has_drawn = False

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        state = is_random(op) and generator_states()
        results = op(*args, **kwargs or {})
        self.has_drawn |= bool(state) and state != generator_states()
        return results


def generator_states():
    gpus = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
    return [state.tolist() for state in (torch.get_rng_state(), *gpus)]


def has_values(info, function, tensors):
    """Whether the inputs decide the results, which are otherwise random or not initialized."""
    with Watcher() as watcher:
        function(*(x.detach() if x.requires_grad else x.clone() for x in tensors))
    return not (watcher.has_drawn or "empty" in info.name)


def judge_sample(info, sample):
    """The verdict, and its causes."""
    function, tensors = as_function(info, sample)
    is_decided = True
    try:
        is_decided = has_values(info, function, tensors)
        with subjit.torch.record() as partitions:
            compare(compiled(function), function, tensors, is_decided)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"[:400]
        try:  # With none of subjit's code or choice of decompositions.
            compare(aot_function(function, nop), function, tensors, is_decided)
        except Exception:
            return UNTRACED, [cause.splitlines()[0][:100]]
        return WRONG, [f"{sample.summary()}: {cause}"]
    if left := [f"{n.op}: {n.reason}" for each in partitions for n in each.host_nodes]:
        return PARTLY, left
    return COMPILED if any(each.compiled_nodes for each in partitions) else VIEWS, []


def judge(info, device="cpu", dtypes=None, count=3, seed=0):
    """The verdict, and its causes. By default it runs the first usual dtype that the op has."""
    usual = torch.float32, torch.int64, torch.bool, torch.float64, torch.complex64
    supported = [dtype for dtype in dtypes or usual if info.supports_dtype(dtype, device)]
    causes = collections.defaultdict(list)
    for dtype in supported if dtypes else supported[:1]:
        for sample in pick_samples(info, device, dtype, count, seed):
            verdict, found = judge_sample(info, sample)
            causes[verdict] += found
    verdict = max(causes, key=VERDICTS.index, default=None)
    return verdict, [*dict.fromkeys(causes[verdict])]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help="by default, every op")
    parser.add_argument("--samples", type=int, default=3, help="for each op and dtype")
    parser.add_argument("--seed", type=int, default=0, help="picks the samples")
    parser.add_argument("--dtypes", help="such as float16,int64; by default, one for each op")
    parser.add_argument("--device", default="cpu")
    settings = parser.parse_args()
    if unknown := [name for name in settings.names if name not in INFOS]:
        parser.error(f"OpInfo has no op named {', '.join(unknown)}")
    dtypes = settings.dtypes and [getattr(torch, name) for name in settings.dtypes.split(",")]
    warnings.simplefilter("ignore")
    counts = collections.Counter()
    for name in settings.names or INFOS:
        verdict, causes = judge(
            INFOS[name], settings.device, dtypes, settings.samples, settings.seed
        )
        counts[verdict] += 1
        if verdict not in (COMPILED, None):
            print(f"{name}: {verdict}", *causes, sep="\n    ", flush=True)
    print(*(f"{counts[verdict]} {verdict}" for verdict in VERDICTS), sep="\n")
    print(f"{counts[None]} with no sample for this device and these dtypes")
    return counts[WRONG] > 0


if __name__ == "__main__":
    sys.exit(main())
