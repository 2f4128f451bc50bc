"""The configs that come with shiftlab."""

from pathlib import Path

from shiftlab.errors import InputError, suggestion


def configs() -> dict[str, Path]:
    """Each built-in config's file, by name."""
    package = Path(__file__).parent
    folder = package / "configs"  # in a wheel; a checkout keeps them beside the package
    folder = folder if folder.is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def find(name_or_file: str | Path) -> Path:
    """The config with this built-in name, or at this path."""
    known = configs()
    if str(name_or_file) in known:
        return known[str(name_or_file)]
    if Path(name_or_file).is_file():
        return Path(name_or_file)
    raise InputError(
        f"{str(name_or_file)!r} is neither a file nor a built-in config. "
        + suggestion(name_or_file, known)
    )
