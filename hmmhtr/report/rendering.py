"""Rendering of the Jinja HTML templates."""

from html import escape
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from hmmhtr.common.files import PathLike, write_text


def render_template(template: str, **values: Any) -> str:
    loader = PackageLoader("hmmhtr.report")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["percent"] = "{:.2%}".format
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.get_template(template).render(values)


def write_page(path: PathLike, template: str, **values: Any) -> None:
    write_text(path, [render_template(template, **values)])


def embed_in_iframe(page: str, height: int = 800) -> str:
    """Return `page` in an iframe, so that its style and script do not affect a notebook."""
    return f'<iframe sandbox="allow-scripts" srcdoc="{escape(page)}" width="100%" height="{height}"></iframe>'
