"""A whole HTML page with the reports of a notebook's cells."""

from collections.abc import Iterable
from dataclasses import dataclass
from html import escape

from rich.text import Text

_STYLE = """
:root { color-scheme: light dark; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1100px; margin: 2em auto; padding: 0 1em; }
h2 { font-size: 1em; margin: 2em 0 .5em; }
pre { font: 12px/1.5 Menlo, Consolas, monospace; margin: .5em 0; padding: .5em .8em; overflow-x: auto; }
pre.source { background: rgba(128, 128, 128, .1); border-radius: 4px; }
"""


@dataclass(frozen=True)
class Section:
    """One cell. Only `report_html` is markup."""

    heading: str
    source: str = ""
    output: str = ""
    report_html: str = ""


def html_page(title: str, sections: Iterable[Section]) -> str:
    parts = [
        "<!doctype html>",
        '<html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head><body><h1>{escape(title)}</h1>",
    ]
    for section in sections:
        parts.append(f"<section><h2>{escape(section.heading)}</h2>")
        if section.source:
            parts.append(f'<pre class="source">\n{escape(section.source)}</pre>')
        if section.output:
            plain = Text.from_ansi(section.output.replace("\r\n", "\n")).plain
            parts.append(f"<pre>\n{escape(plain)}</pre>")
        parts.append(f"{section.report_html}</section>")
    return "\n".join([*parts, "</body></html>\n"])
