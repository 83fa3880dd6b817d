"""CUDA's streams and graphs, imitated on a CPU, so that the GPU's code and its tests run everywhere.

A capture logs each operation with the very tensors that it was given, and a replay runs that log. So, as on a
GPU, a replay runs no Python, sees only changes made in place, and cannot read a value on the host.
"""

import gc
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from repro.training.augment import stage

WAITS = {torch.ops.aten._local_scalar_dense.default, torch.ops.aten.nonzero.default}


class NoWaiting(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func in WAITS:
            raise RuntimeError("called a synchronizing CUDA operation")
        return func(*args, **(kwargs or {}))


class Graph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.log, self.broken, self.pool = [], False, None

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func in WAITS:
            self.broken = True
            raise RuntimeError("CUDA error: operation not permitted when stream is capturing")
        given = aliases((args, kwargs or {}))
        result = func(*args, **(kwargs or {}))
        if not (func.is_view or torch.Tag.inplace_view in func.tags or func.namespace == "profiler"):
            self.log.append((func, given, aliases(result)))
        return result

    @torch.no_grad()
    def replay(self):
        for func, (args, kwargs), results in self.log:
            for kept, new in zip(tree_leaves(results), tree_leaves(func(*args, **kwargs)), strict=True):
                if isinstance(kept, torch.Tensor) and kept.data_ptr() != new.data_ptr():
                    kept.copy_(new)


def aliases(values):
    """The same memory under new tensors, whose shapes later operations cannot change."""
    return tree_map_only(torch.Tensor, torch.Tensor.detach, values)


def install(monkeypatch):
    """Replace torch.cuda's parts. Returns the list to which each captured graph is added."""
    graphs, capturing, no_waiting = [], [], NoWaiting()
    stream = SimpleNamespace(wait_stream=lambda other: None)

    @contextmanager
    def capture(graph, pool, stream, capture_error_mode):
        graph.pool = pool
        graphs.append(graph)
        capturing.append(graph)
        try:
            with graph:
                yield
        finally:
            capturing.clear()
            if graph.broken:
                raise RuntimeError("CUDA error: operation failed due to a previous error during capture")

    def set_sync_debug_mode(mode):
        if mode == "error":
            no_waiting.__enter__()
        else:
            no_waiting.__exit__(None, None, None)

    parts = {
        "Stream": lambda: stream,
        "current_stream": lambda: stream,
        "stream": nullcontext,
        "CUDAGraph": Graph,
        "graph": capture,
        "graph_pool_handle": object,
        "set_sync_debug_mode": set_sync_debug_mode,
        "is_current_stream_capturing": lambda: bool(capturing),
    }
    for name, part in parts.items():
        monkeypatch.setattr(torch.cuda, name, part)
    monkeypatch.setattr(torch, "compile", lambda function, **options: function)  # as it is, but joined
    monkeypatch.setattr(gc, "collect", lambda *_: 0)  # slow, and only a real graph's end can break a capture
    monkeypatch.setattr(stage, "gathers", lambda images: False)
    return graphs
