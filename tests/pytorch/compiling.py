"""Compiles a function, and tells what became of it."""

import itertools

import subjit.torch
import torch


def run(function, *inputs, **settings):
    with subjit.torch.record() as partitions:
        return torch.compile(function, backend="subjit", **settings)(*inputs), partitions


def reasons(partitions):
    return {node.op: node.reason for partition in partitions for node in partition.host_nodes}


def allocations(function):
    """The bytes that PyTorch's allocator for the CPU gives out, or takes back, in their order."""
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        function()
    events = [e for e in profile.kineto_results.events() if e.name() == "[memory]"]
    return [e.nbytes() for e in sorted(events, key=lambda e: e.start_ns())]


def peak_bytes(function):
    """The most that PyTorch allocates on the default device, beyond what it held before."""
    if torch.get_default_device().type == "cpu":
        return max(itertools.accumulate(allocations(function), initial=0))
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    function()
    return torch.cuda.max_memory_allocated() - before
