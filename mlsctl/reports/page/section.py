"""A section of the page, and the templates that sections are written with."""

from base64 import b64encode
from dataclasses import dataclass
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup


@dataclass(frozen=True)
class Section:
    title: str
    body: Markup

    @property
    def anchor(self) -> str:
        return "-".join(self.title.lower().split())


def fill(template: str, **values: Any) -> Markup:
    """A file of `templates/`, with every value escaped."""
    return Markup(_environment().get_template(template).render(values))


def as_image(svg: bytes) -> str:
    """An image's address. Each is an image of its own, so that the ids inside cannot clash."""
    return f"data:image/svg+xml;base64,{b64encode(svg).decode()}"


@cache
def _environment() -> Environment:
    return Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
