"""The HTML report: one self-contained page, from the same templates for every job."""

import json
import re
from base64 import b64encode
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup, escape

from fairlab.reporting.result import Result
from fairlab.reporting.text import escape_control_characters
from fairlab.stats.support import MIN_SUPPORT

_FLAG = re.compile(r"(?<!\S)--[a-z][a-z-]*")


def render_report(result: Result, images: Mapping[str, bytes]) -> str:
    """Return the page. `images` holds PNG bytes by plot name; other plots are left out."""
    plots = [
        (plot, b64encode(images[plot.name]).decode())
        for plot in result.plots
        if plot.name in images
    ]
    options = {
        key: strip_directory(value) if key in ("file", "model") else value
        for key, value in result.options.items()
    }
    return load_template("report.html").render(
        result=result,
        data=result.data,
        main_views=[view for view in result.views if view.show_in_terminal and view.rows],
        other_views=[view for view in result.views if not view.show_in_terminal and view.rows],
        plots=plots,
        option_lines=json.dumps(options, indent=2, ensure_ascii=False, default=str).split("\n"),
        min_group_size=MIN_SUPPORT,
    )


@cache
def load_template(name: str) -> Template:
    """Return the template `name`, which escapes every value that is not `Markup`."""
    environment = Environment(
        loader=PackageLoader("fairlab.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_escape_value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        in_words=_format_json_value,
        thousands="{:,}".format,
        share=_format_share,
        with_flags=_mark_up_flags,
        file_name=strip_directory,
    )
    return environment.get_template(name)


def _escape_value(value: Any) -> Any:
    """Escape control characters before HTML escaping. `Markup` comes only from our macros."""
    return (
        escape_control_characters(value)
        if isinstance(value, str) and not isinstance(value, Markup)
        else value
    )


def _mark_up_flags(sentence: str) -> Markup:
    """Wrap each `--flag` in a `code` element, which prevents a line break inside it."""
    return Markup(
        _FLAG.sub(
            r'<code class="flag">\g<0></code>', str(escape(escape_control_characters(sentence)))
        )
    )


def strip_directory(path: str) -> str:
    """Reduce an absolute `path` to its name: its directories can identify a user or a client."""
    return Path(path).name if Path(path).is_absolute() else path


def _format_share(count: int, total: int) -> str:
    if not total:
        return ""
    return "<0.1%" if 0 < count < total / 1000 else f"{count / total:.1%}"


def _format_json_value(value: Any) -> str:
    """Format a JSON value as prose. Only short punctuation, such as a delimiter, is quoted."""
    if isinstance(value, Mapping):
        return (
            "; ".join(f"{key}: {_format_json_value(item)}" for key, item in value.items()) or "none"
        )
    if isinstance(value, list | tuple):
        return ", ".join(map(_format_json_value, value)) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str) and len(value) < 3 and not value.isalnum():
        return json.dumps(value, ensure_ascii=False)
    return "none" if value is None else str(value)
