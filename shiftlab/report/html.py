"""The page. Its plots are SVG from the same escaping templates, so users' text stays text."""

import functools
from typing import TYPE_CHECKING

from shiftlab.report import figures

if TYPE_CHECKING:
    import jinja2

    from shiftlab.diagnosis import Diagnosis


def page(found: "Diagnosis") -> str:
    """A whole HTML document."""
    return _templates().get_template("page.html").render(found=found)


def fragment(found: "Diagnosis") -> str:
    """The page's content, with styles that reach nothing outside it, for a notebook."""
    return _templates().get_template("report.html").render(found=found)


@functools.cache
def _templates() -> "jinja2.Environment":
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        name: getattr(figures, name) for name in ("amount", "chance", "error", "interval")
    }
    return templates
