"""Running an experiment's trials, a chunk at a time."""

import errno
import importlib.metadata
import inspect
import math
import platform
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array

import shiftlab
from shiftlab import devices
from shiftlab.errors import InputError
from shiftlab.runner.experiment import Plan
from shiftlab.tracing import precise

OK = "ok"

CPU_BYTES = 2**32
"""The most working memory of the trials that one CPU device runs at once."""


class Record(NamedTuple):
    """One number from one trial. A trial that raised has one record, with no method or metric."""

    trial: int
    method: str
    metric: str
    value: float | None
    status: str


def trial_key(seed: int | Array, trial: int | Array) -> Array:
    """The key of one trial. It is the same at every grid point, and in any chunk."""
    return jax.random.fold_in(jax.random.key(seed), trial)


def versions() -> dict[str, str]:
    """The software and the device that this process computes with."""
    packages = {name: importlib.metadata.version(name) for name in ("jax", "jaxlib", "numpy")}
    machine = {"python": platform.python_version(), "device": _devices()[0].device_kind}
    return {"shiftlab": shiftlab.__version__} | packages | machine


def default_chunk(trials: int) -> int:
    """Equal chunks, of up to 32 trials for each CPU device and 1,024 for each accelerator."""
    found = _devices()
    most = len(found) * (32 if found[0].platform == "cpu" else 1024)
    return math.ceil(trials / math.ceil(trials / most))


def names(plan: Plan, point: int, chunk: int) -> list[tuple[str, str]]:
    """The methods and metrics that a vectorised trial returns, found by tracing it."""
    try:
        return list(eqx.filter_eval_shape(_batch, *_inputs(plan, point, [0], chunk)))
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise InputError(
            f"{plan.config.trial} cannot be traced by JAX. If it uses NumPy or branches on "
            f"its data, set `vectorize: false`.\n{error}"
        ) from error


def run(plan: Plan, point: int, trials: list[int], chunk: int) -> list[Record]:
    """The results of these trials at the grid point with this index, at most `chunk` at once."""
    if not plan.config.vectorize:
        return [record for trial in trials for record in _run_one(plan, point, trial)]
    if (point, chunk) not in plan.programs:
        plan.programs[point, chunk] = _compile(plan, point, chunk)
    (program, lanes), records = plan.programs[point, chunk], []
    for start in range(0, len(trials), lanes):
        numbers = trials[start : start + lanes]
        table = jax.device_get(program(*_inputs(plan, point, numbers, lanes)))
        records += [
            _record(trial, name, values[lane], converged[lane])
            for lane, trial in enumerate(numbers)
            for name, (values, converged) in table.items()
        ]
    return records


def _devices() -> list[Any]:
    """Every local device, unless the caller chose one with `jax.default_device`."""
    chosen = jax.default_device.value
    return [chosen] if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)


def _compile(plan: Plan, point: int, chunk: int) -> tuple[Callable, int]:
    """The program for a batch, and its lanes: a chunk, or an equal part that fits in memory."""
    budget, fewest, lanes = devices.budget(1 / 2, cpu=CPU_BYTES), len(_devices()), chunk
    while True:
        try:
            program = cast(Any, _batch).lower(*_inputs(plan, point, [0], lanes)).compile()
        except jax.errors.JaxRuntimeError as error:  # a GPU's compiler tries kernels out
            if "RESOURCE_EXHAUSTED" not in str(error) or lanes <= fewest:
                raise
            needed = 4 * budget
        else:
            needed = getattr(program.compiled.memory_analysis(), "temp_size_in_bytes", 0)
            if needed <= budget or lanes <= fewest:
                return program, lanes
        most = max(lanes * budget // needed // fewest, 1) * fewest
        lanes = math.ceil(chunk / math.ceil(chunk / most))


def _inputs(plan: Plan, point: int, trials: list[int], lanes: int) -> tuple:
    used = tuple(_devices()[:lanes])
    width = math.ceil(lanes / len(used)) * len(used)
    padded = np.pad(trials, (0, width - len(trials)), mode="edge")  # one shape, so one compile
    keywords = plan.arguments[point] | plan.data
    return plan.trial, used, np.asarray(plan.config.seed), padded, keywords


@eqx.filter_jit
@precise
def _batch(trial: Callable, used: tuple, seed: Array, numbers: Array, keywords: dict) -> Any:
    """Each device takes its share of the lanes and loops on its own, so none waits for another."""
    batch = jax.vmap(lambda number: _flatten(_call(trial, seed, number, keywords)))
    if len(used) == 1:
        return batch(numbers)
    mesh, split = Mesh(np.array(used), "trials"), PartitionSpec("trials")
    return jax.shard_map(batch, mesh=mesh, in_specs=split, out_specs=split, check_vma=False)(
        numbers
    )


def _call(trial: Callable, seed: int | Array, number: int | Array, keywords: dict) -> Any:
    if "number" in inspect.signature(trial).parameters:
        keywords = {"number": number} | keywords
    return trial(trial_key(seed, number), **keywords)


def _run_one(plan: Plan, point: int, trial: int) -> list[Record]:
    keywords = plan.arguments[point] | plan.data
    try:
        result = _call(plan.trial, plan.config.seed, trial, keywords)
    except Exception as error:
        if isinstance(error, plan.fatal) or _is_the_machines(error):
            raise
        return [Record(trial, "", "", None, f"{type(error).__name__}: {error}")]
    return [_record(trial, name, *outcome) for name, outcome in _flatten(result).items()]


def _is_the_machines(error: BaseException | None) -> bool:
    """Whether a full disk, a lack of memory or Ctrl-C is behind `error`, and not the trial."""
    return error is not None and (
        isinstance(error, MemoryError | KeyboardInterrupt)
        or (isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT))
        or _is_the_machines(error.__context__)
    )


def _record(trial: int, name: tuple[str, str], value: Any, converged: Any) -> Record:
    if converged and math.isfinite(value):
        return Record(trial, *name, float(value), OK)
    return Record(trial, *name, None, "not finite" if converged else "not converged")


def _flatten(result: Any) -> OrderedDict:
    """{(method, metric): (value, converged)}, in the trial's own order."""
    form = "A trial must return {method: {metric: number}}"
    if not isinstance(result, Mapping) or not all(isinstance(m, Mapping) for m in result.values()):
        raise InputError(f"{form}, not {jax.tree.map(lambda _: '...', result)}.")
    flat = OrderedDict()
    for method, metrics in result.items():
        flags = jnp.asarray(metrics.get("converged", True))
        converged = jnp.all(flags if flags.dtype == bool else jnp.abs(flags) > 0)  # NaN is false
        for metric, value in metrics.items():
            if metric == "converged":
                continue
            if np.shape(value) != ():
                raise InputError(
                    f"{form}, but {method}'s {metric} has the shape {np.shape(value)}."
                )
            flat[str(method), str(metric)] = (jnp.asarray(value, float), converged)
    if not flat:
        raise InputError(f"{form}, but it returned no metric.")
    return flat
