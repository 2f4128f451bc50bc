"""The file: an uncompressed ZIP archive of one JSON manifest and the raw bytes of each array."""

import io
import json
import os
import zipfile
from pathlib import Path
from typing import Any

import shiftlab
from shiftlab import files
from shiftlab.errors import InputError
from shiftlab.saving import catalog
from shiftlab.saving.records import Reader, UnknownName, Writer

MANIFEST = "shiftlab.json"
"""The first member, so that its name at byte 30 marks the file even if the rest is lost."""

DAMAGE = (
    zipfile.BadZipFile,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    OverflowError,
    RuntimeError,
    TypeError,
    ValueError,
)


def save(path: str | os.PathLike[str], fit_or_model: Any) -> None:
    """Write a fit or a model, or a list or dictionary of them, for `load` in any later release.

    The file is replaced in one step, so a failure leaves the old one as it was.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"save takes the path first, but got {type(path).__name__} there.")
    writer = Writer()
    manifest = {
        "format": catalog.FORMAT,
        "shiftlab": shiftlab.__version__,
        "content": writer.record(fit_or_model, type(fit_or_model).__name__),
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in {MANIFEST: json.dumps(manifest).encode(), **writer.members}.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    files.write(Path(path), buffer.getvalue())


def load(path: str | os.PathLike[str]) -> Any:
    """What `save` wrote. Only shiftlab's own listed classes are built, and nothing is called."""
    with open(path, "rb") as stream:
        if stream.read(30 + len(MANIFEST))[30:] != MANIFEST.encode():
            raise InputError(f"{path} is not a file that shiftlab.save wrote.")
        try:
            with zipfile.ZipFile(stream) as archive:
                members = _members(archive, os.fstat(stream.fileno()).st_size)
            manifest = json.loads(members[MANIFEST])
            version, release = manifest["format"], manifest["shiftlab"]
            if version <= catalog.FORMAT:
                return Reader(members, version).value(manifest["content"])
            unknown = f"format {version}"
        except UnknownName as error:
            unknown = str(error)
        except DAMAGE as error:
            raise InputError(
                f"{path} is damaged or cut short ({type(error).__name__}: {error}). Copy it again "
                "from its source, or save it again."
            ) from None
    raise InputError(
        f"{path} comes from shiftlab {release}, and uses {unknown}, which this release "
        f"({shiftlab.__version__}) does not know. Upgrade shiftlab."
    )


def _members(archive: zipfile.ZipFile, size: int) -> dict[str, bytes]:
    """Each member's bytes, checked against its checksum. They cannot outgrow the file's `size`."""
    listed = archive.infolist()
    if any(m.compress_type for m in listed) or sum(m.compress_size for m in listed) > size:
        raise ValueError("its members are compressed or overlap")
    return {member.filename: archive.read(member) for member in listed}
