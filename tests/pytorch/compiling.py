"""Compiles a function, and tells what became of it."""

import subjit.torch
import torch


def run(function, *inputs, **settings):
    with subjit.torch.record() as partitions:
        return torch.compile(function, backend="subjit", **settings)(*inputs), partitions


def reasons(partitions):
    return {node.op: node.reason for partition in partitions for node in partition.host_nodes}
