import ast
import itertools
import linecache
import textwrap
from html.parser import HTMLParser

import numpy as np
import pytest

from graphmagic.executor.cells import CellRun, forget_cells
from graphmagic.executor.options import Options
from graphmagic.report import Report

_numbers = itertools.count()


class Notebook:
    """Runs cells in one namespace, as IPython would."""

    def __init__(self):
        self.namespace = {"__name__": "__main__", "np": np}

    def plain(self, code):
        code = textwrap.dedent(code).lstrip("\n")
        self._execute(code, ast.parse(code))

    def compiled(self, code, level="O1", *, checks=False, is_automatic=False, strict=False, **shown):
        code = textwrap.dedent(code).lstrip("\n")
        options = Options(level, strict, bool(shown.get("graph") or shown.get("ir")), checks, is_automatic)
        run = CellRun(code, ast.parse(code), self.namespace, options)
        try:
            self._execute(code, run.tree)
        finally:
            trace = run.finish()
        return Report(trace, **shown)

    def _execute(self, code, tree):
        name = f"<report cell {next(_numbers)}>"
        linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
        exec(compile(tree, name, "exec"), self.namespace)


@pytest.fixture
def notebook():
    forget_cells()
    return Notebook()


class Markup(HTMLParser):
    """What a browser would make of some HTML."""

    def __init__(self, html):
        super().__init__()
        self.elements, self.text, self.underlined, self._open = [], "", [], []
        self.feed(html)
        assert not self._open

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        if tag not in ("br", "col", "img", "meta"):
            is_underline = tag == "span" and "border-bottom" in dict(attributes).get("style", "")
            self._open.append((tag, is_underline))
            self.underlined += [""] * is_underline

    def handle_endtag(self, tag):
        assert self._open.pop()[0] == tag

    def handle_data(self, data):
        self.text += data
        if any(is_underline for _, is_underline in self._open):
            self.underlined[-1] += data

    def all(self, tag):
        return [attributes for each, attributes in self.elements if each == tag]


@pytest.fixture
def parse_html():
    return Markup
