"""The settings under which the commands compute."""

import atexit
import enum
import gc
from typing import Annotated

import typer

from shiftlab.errors import InputError


class Device(enum.StrEnum):
    cpu = "cpu"
    gpu = "gpu"


DeviceOption = Annotated[
    Device | None, typer.Option(help="Where to compute; by default a GPU, if JAX finds one.")
]


def start_jax(device: Device | None = None) -> None:
    """Compute in float64, share the GPU, and keep compiled programs for the next time."""
    # Imports and tracing make many objects that live on. Collecting takes a sixth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    import jax

    from shiftlab import devices
    from shiftlab.cli.compilation_cache import enable_compilation_cache

    devices.share_gpu_memory()
    jax.config.update("jax_enable_x64", True)
    enable_compilation_cache()
    if device is not None:
        _choose(device)


def _choose(device: Device) -> None:
    """Make `device` JAX's default backend, which block sizes and algorithms follow."""
    import jax

    jax.config.update("jax_platforms", "cpu" if device == Device.cpu else "cuda,cpu")
    try:
        found, cause = jax.default_backend() == device, ""
    except RuntimeError as error:
        found, cause = False, f"\nJAX says: {error}"
    if not found:
        raise InputError(
            f"--device {device}: JAX finds no such device. A GPU needs Linux, NVIDIA's driver and "
            f'the cuda extra: pip install ".[cuda]" in a clone.{cause}'
        )
