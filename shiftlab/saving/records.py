"""Between objects and records: JSON values, in which an object has a type and named parts."""

import dataclasses
import datetime
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from shiftlab.errors import InputError
from shiftlab.saving import catalog
from shiftlab.tracing import is_traced

LABELS: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
}
"""What a class label may be beside JSON's own types, and how to write and read it as text."""

NUMBERS = "biuf"


class UnknownName(Exception):
    """A record names something that only a later release has."""


class Writer:
    """Makes records, and collects the bytes of their arrays in `members`."""

    def __init__(self) -> None:
        self.members: dict[str, bytes] = {}

    def record(self, value: Any, where: str) -> Any:
        """The record of `value`, which error messages call `where`."""
        kind = type(value)
        if value is None or kind in (bool, int, float, str, np.str_):
            return value
        if isinstance(value, jax.Array | np.ndarray | np.generic):
            return self._array(value, where)
        if kind in (list, tuple):
            items = [self.record(item, f"{where}[{i}]") for i, item in enumerate(value)]
            return items if kind is list else {"type": "tuple", "items": items}
        if kind is dict and all(type(key) is str for key in value):
            items_by_key = {k: self.record(v, f"{where}[{k!r}]") for k, v in value.items()}
            return {"type": "dict", "items": items_by_key}
        for label, (own, write, _) in LABELS.items():
            if kind is own:
                return {"type": label, "text": write(value)}
        if name := catalog.name_of(value, catalog.FUNCTIONS):
            return {"type": "function", "name": name}
        if name := catalog.name_of(kind, catalog.CLASSES):
            names = catalog.fields(kind)
            fields = {n: self.record(getattr(value, n), f"{where}.{n}") for n in names}
            return {"type": "object", "name": name, "fields": fields}
        named = value if hasattr(value, "__qualname__") else kind
        raise InputError(
            f"{where} cannot be saved: it is {getattr(named, '__module__', '')}."
            f"{named.__qualname__}. A saved file holds no code, so only shiftlab's own fits, "
            "models, kernels and losses go in it. Fit with those, or save the arrays that you need."
        )

    def _array(self, value: Any, where: str) -> dict[str, Any]:
        if is_traced(value):
            raise InputError(f"{where} is traced. Save it outside jit, grad and vmap.")
        if getattr(value.dtype, "kind", "key") not in NUMBERS or np.ma.isMA(value):
            raise InputError(f"{where} cannot be saved: it is not a plain array of real numbers.")
        array, member = np.asarray(value, value.dtype.newbyteorder("<")), f"{len(self.members)}.bin"
        self.members[member] = array.tobytes()
        return {
            "type": "array",
            "dtype": array.dtype.name,
            "shape": array.shape,
            "member": member,
            "jax": isinstance(value, jax.Array),
        }


@dataclasses.dataclass
class Reader:
    """Rebuilds values from the records of format `version`. A malformed record raises."""

    members: dict[str, bytes]
    version: int

    def value(self, record: Any) -> Any:
        if isinstance(record, list):
            return [self.value(item) for item in record]
        if not isinstance(record, dict):
            return record
        match record["type"]:
            case "tuple":
                return tuple(self.value(item) for item in record["items"])
            case "dict":
                return self._values(record["items"])
            case "array":
                return self._array(record)
            case "function":
                return _listed(record["name"], catalog.FUNCTIONS)
            case "object":
                return self._object(record["name"], self._values(record["fields"]))
            case label if label in LABELS:
                return LABELS[label][2](record["text"])
        raise UnknownName(f"the type {record['type']!r}")

    def _values(self, records: dict[str, Any]) -> dict[str, Any]:
        return {name: self.value(record) for name, record in records.items()}

    def _array(self, record: dict[str, Any]) -> Any:
        dtype = np.dtype(record["dtype"])
        if dtype.kind not in NUMBERS:
            raise ValueError(f"an array holds {dtype}")
        flat = np.frombuffer(self.members.pop(record["member"]), dtype.newbyteorder("<"))
        array = flat.reshape(record["shape"]).astype(dtype)
        fits = jax.dtypes.canonicalize_dtype(dtype) == dtype  # with x64 off, JAX would round it
        return jax.device_put(array) if record["jax"] and fits else array

    def _object(self, name: str, fields: dict[str, Any]) -> Any:
        for version in range(self.version, catalog.FORMAT):
            name, fields = catalog.MIGRATIONS[version](name, fields)
        kind = _listed(name, catalog.CLASSES)
        defaults = catalog.fields(kind)
        for field, value in (fields := defaults | fields).items():
            if field not in defaults:
                raise UnknownName(f"the field {field!r} of {name!r}")
            if value is dataclasses.MISSING:
                raise ValueError(f"{name!r} lacks the field {field!r}")
        return catalog.build(kind, fields)


def _listed(name: str, table: dict[str, str]) -> Any:
    if name not in table:
        raise UnknownName(repr(name))
    return catalog.resolve(table[name])
