import io
import itertools
import json
import re

import pytest
from rich.cells import cell_len
from rich.console import Console

from graphmagic.report import last_report
from graphmagic.report.page import Section, html_page

HOSTILE = "s = repr('</td><script>alert(1)</script> [bold]b[/bold] [/nope] :smile: $x$ &amp; {0} \" onclick=\\'')"
KEPT_BY_JUPYTER = {
    "div",
    "span",
    "b",
    "i",
    "u",
    "samp",
    "br",
    "details",
    "summary",
    "table",
    "colgroup",
    "col",
    "tr",
    "td",
    "img",
}


def marked(text):
    """Return what stands above each row of carets."""
    lines, found = text.splitlines(), []
    for above, marks in itertools.pairwise(lines):
        if set(marks.strip()) == {"^"}:
            columns = [(cell_len(above[:index]), each) for index, each in enumerate(above)]
            found.append("".join(each for column, each in columns if marks[column : column + 1] == "^"))
    return found


def test_source_stays_text(notebook, parse_html):
    report = notebook.compiled(HOSTILE, graph=True, ir=True)
    page = parse_html(report.to_html())
    assert HOSTILE in page.text
    assert {tag for tag, _ in page.elements} <= KEPT_BY_JUPYTER
    assert "mathjax_ignore" in page.all("div")[0]["class"]
    assert HOSTILE in report.to_text(200)


def test_a_message_stays_text(notebook, parse_html):
    notebook.plain("odd = type('<img src=x onerror=1>[red]\\'', (), {})()")
    report = notebook.compiled("y = odd\nz = [odd][0] == 1", graph=True)
    page = parse_html(report.to_html())
    assert "<img src=x onerror=1>[red]'" in page.text
    assert len(page.all("img")) == 1
    assert "<img src=x onerror=1>[red]'" in report.to_text(200)


def test_control_characters_do_not_reach_the_terminal(notebook):
    text = notebook.compiled("s = repr('\x1b[2J\x07\u202e')", graph=True, ir=True).to_text()
    assert not set(text) & set("\x1b\x07\u202e")


@pytest.mark.parametrize(
    "code",
    [
        "größe = len('é漢字') + len(repr(x)) + 1",
        "if x.size:\n\ty = ('é',\trepr(x), 2)",
        "a = 1\r\ny = ('é', repr(x))\r\n",
        f"y = ({'1, ' * 200}repr(x), 2)",
    ],
    ids=["wide characters", "tabs", "CRLF", "a very long line"],
)
def test_the_exact_expression_is_underlined(notebook, parse_html, code):
    notebook.plain("x = np.ones(3)")
    report = notebook.compiled(code)
    assert "repr(x)" in marked(report.to_text(120))
    assert "repr(x)" in parse_html(report.to_html()).underlined


def test_an_expression_on_several_lines_is_underlined_on_each(notebook):
    report = notebook.compiled("y = 1, ascii(\n    2\n), 3")
    assert marked(report.to_text())[:3] == ["ascii(", "2", ")"]


def test_a_with_statement_is_not_counted_or_underlined(notebook, parse_html):
    report = notebook.compiled("with np.errstate(all='ignore'):\n    y = 1", "O0", full=True)
    assert report.to_dict()["lines"][0]["reason_id"] == "block"
    assert report.findings == parse_html(report.to_html()).underlined == []


def test_indentation_survives_nbconvert(notebook):
    html = notebook.compiled("for i in range(3):\n    if i:  # odd\n        repr(i)  # a").to_html()
    assert "    if" in html
    assert not re.search(r">  +<", html)  # nbconvert would shrink these to one space.


def test_html_survives_an_untrusted_notebook_in_any_theme(notebook, parse_html):
    notebook.plain("x = np.ones(1000)\ndef f(v):\n    return v * v + 1")
    page = parse_html(notebook.compiled("y = f(x)  # é\nz = repr(y)", graph=True, ir=True).to_html())
    assert {tag for tag, _ in page.elements} <= KEPT_BY_JUPYTER
    styles = ";".join(attributes.get("style", "") for _, attributes in page.elements)
    assert not re.search(r"(^|;)color:|var\(|currentColor|url\(", styles)
    backgrounds = set(re.findall(r"background:([^;]*)", styles)) - {"none"}
    assert backgrounds
    assert all(re.fullmatch(r"rgba\(\d+,\d+,\d+,\.\d+\)", each) for each in backgrounds)
    assert page.all("img")[0]["src"].startswith("data:image/svg+xml;")
    assert all(word in page.text for word in ("native K1", "python", "Fallback", "f inlined", "(seen)"))


@pytest.mark.parametrize(
    "line",
    [
        "v{0} = np.sqrt(x * x + {0}.5) * np.where(x > 0, x, 1)",
        "v{0} = np.unique(x * {0}.5, equal_nan=True)",
        "name{0}, other{0} = sorted(str(x[{0}]).split('.'), key=lambda item: (len(item), item)), dict(a=repr({0}))",
    ],
    ids=["native", "a fallback on each", "five fallbacks on each"],
)
def test_twenty_lines_add_under_30_kilobytes(notebook, line):
    notebook.plain("x = np.ones(100)")
    report = notebook.compiled("\n".join(map(line.format, range(20))))
    assert len(report.to_dict()["lines"]) == 20
    bundle = {kind: text.splitlines(keepends=True) for kind, text in report._repr_mimebundle_().items()}
    saved = json.dumps({"cells": [{"outputs": [{"data": bundle}]}]}, indent=1, ensure_ascii=False)
    assert len(saved.encode()) < 30_000


def test_findings_past_the_first_few_are_counted_and_last_report_lists_them(notebook, parse_html):
    notebook.plain("".join(f"f{k} = ascii\n" for k in range(23)))
    report = notebook.compiled("\n".join(f"s = f{k}({k})" for k in range(23)))
    text, told = parse_html(report.to_html()).text, len(report.selection.at_length) + 8
    assert (text.count("has no graph form"), f"… and {23 - told} more" in text) == (told, True)
    assert "see %graphjit report" in report.to_text()
    assert last_report().to_text().count("has no graph form") == 23


def test_the_folded_form_is_one_line_that_unfolds(notebook, parse_html):
    notebook.plain("x = np.ones(1000)")
    report = notebook.compiled("y = x * x + 1", folded=True)
    page = parse_html(report.to_html())
    assert report.changed_anything
    assert "open" not in page.all("details")[0]
    assert "y = x * x + 1" in page.text
    assert len(report.to_text().splitlines()) == 1
    assert "open" in parse_html(notebook.compiled("y = x * x + 1").to_html()).all("details")[0]


def test_colour_adds_nothing_but_colour(notebook):
    notebook.plain("x = np.ones(1000)")
    report = notebook.compiled("y = x * x + 1\nz = repr(y)")
    coloured = report.to_text(colour=True)
    assert "\x1b[" in coloured
    assert re.sub(r"\x1b\[[\d;]*m", "", coloured).split() == report.to_text().split()


@pytest.mark.parametrize("width", [50, 80, 100])
def test_a_terminal_gets_all_of_the_source_within_its_width(notebook, width):
    notebook.plain("x = np.ones(1000)")
    report = notebook.compiled(f"for i in range(3):\n    y = {' + '.join(f'x*{k}' for k in range(100, 125))}")
    file = io.StringIO()
    Console(file=file, width=width, height=25).print(report)
    assert max(map(len, file.getvalue().splitlines())) <= width
    assert all(f"x*{k}" in file.getvalue() for k in range(100, 125))


def test_long_stretches_that_did_not_run_are_left_out(notebook):
    text = notebook.compiled("def unused():\n" + "    a = 1\n" * 30 + "s = ascii(1)").to_text()
    assert text.count("a = 1") == 1
    assert "29 more lines on which nothing ran" in text


def test_a_long_cell_shows_its_start_and_the_lines_that_matter(notebook):
    lines = [f"v{k} = {k}" for k in range(300)]
    lines[200] = "import time; time.sleep(0.2)"
    report = notebook.compiled("\n".join(lines), "O0")
    text = report.to_text()
    assert ("v99 = 99" in text, "time.sleep" in text, "quick lines" in text) == (True, True, True)
    assert text.count(" = ") < 150
    assert last_report().to_text().count(" = ") == 299
    assert len(report.to_dict()["lines"]) == 300


def test_ir_is_shown_in_both_forms(notebook, parse_html):
    notebook.plain("x = np.ones(1000)")
    report = notebook.compiled("y = np.sqrt(x)", ir=True)
    for text in (report.to_text(), parse_html(report.to_html()).text):
        assert re.search(r"%\d+: float64\[1000\] = sqrt %\d+", text)


def test_a_page_holds_text_as_text_and_reports_as_markup(notebook, parse_html):
    report = notebook.compiled("s = ascii(1)")
    section = Section("Cell <1>", HOSTILE, "\x1b[31m<b>red</b>\x1b[0m\r\nnext", report.to_html())
    page = parse_html(html_page("<i>a & b</i>", [section]))
    assert all(text in page.text for text in ("<i>a & b</i>", "Cell <1>", HOSTILE, "<b>red</b>\nnext"))
    assert (len(page.all("table")), page.all("script")) == (1, [])
