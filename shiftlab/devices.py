"""Sizes that follow the memory of the device in use, and sharing that memory."""

import os

import jax

DEFAULT_MEMORY_FRACTION = 0.75
"""The fraction of a GPU's memory that JAX allocates at most."""


def share_gpu_memory(process_count: int = 1) -> None:
    """Make this process allocate GPU memory on demand, up to its part among `process_count`.

    It must run before JAX's first computation. Variables that the user has set are kept.
    """
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    fraction_variables = ("XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION")
    if process_count > 1 and not any(name in os.environ for name in fraction_variables):
        os.environ[fraction_variables[0]] = f"{DEFAULT_MEMORY_FRACTION / process_count:.4g}"


def budget(share: float, *, cpu: int) -> int:
    """Bytes to work in: this share of an accelerator's memory, or `cpu` on a CPU.

    An accelerator's memory is the limit of JAX's allocator, not what is free, so that the same
    call always compiles to the same program.
    """
    limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    return int(share * limit) if limit and jax.default_backend() != "cpu" else cpu
