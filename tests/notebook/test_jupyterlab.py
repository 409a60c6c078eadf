"""The kernel and the report, in real JupyterLab in Chromium."""

import io
import os

import nbclient
import nbformat
import pytest

pytest.importorskip("playwright")

from lab_driver import REPORT, find_chromium, open_lab
from PIL import Image, ImageStat
from playwright.sync_api import expect

pytestmark = pytest.mark.skipif(
    not find_chromium() and not os.environ.get("CI"),
    reason="no browser: put chromium on PATH, or set CHROMIUM to a Chrome-like program",
)

SLOW_LOOP = "total = 0\nfor i in range(3_000_000):\n    total += i * i % 7"
MARKUP = "</td><script>document.title = 'ran'</script>"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with open_lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


def _assert_legible_in_both_themes(lab, report):
    """The report must take the page's background, and its text must stand out from it."""
    for theme in ("dark", "light"):
        lab.set_theme(theme)
        grey = ImageStat.Stat(Image.open(io.BytesIO(report.screenshot())).convert("L"))
        darkest, lightest = grey.extrema[0]
        assert (grey.median[0] > 128) == (theme == "light")
        assert lightest - darkest > 150


def test_pick_the_kernel_run_a_cell_and_unfold_the_report(lab):
    lab.new_notebook("Python (graphmagic)")
    expect(lab.run("x = 1 + 1").locator(".jp-OutputArea-child")).to_have_count(0)
    lab.run(SLOW_LOOP)
    report = lab.page.locator(REPORT)
    summary, line = report.locator("summary").first, report.locator("tr", has_text="total += i * i % 7").last
    expect(summary).to_contain_text("native")
    expect(line).to_be_hidden()
    summary.click()
    expect(line).to_be_visible()
    expect(line).to_contain_text("native")
    _assert_legible_in_both_themes(lab, report)


def test_a_saved_notebook_that_is_not_trusted(lab, notebook_of):
    notebook = notebook_of(
        "%load_ext graphmagic\nimport numpy as np, statistics\na = np.arange(90_000.0)",
        f'%%graphjit --level O2 --graph\ny = a * a + 1\nz = statistics.fmean(y) + len("{MARKUP}")',
    )
    nbformat.write(nbclient.NotebookClient(notebook, timeout=120).execute(), lab.folder / "saved.ipynb")
    lab.command("docmanager:open", path="saved.ipynb")
    report = lab.page.locator(REPORT)
    expect(report).to_contain_text(MARKUP)
    assert not lab.page.evaluate("jupyterapp.shell.currentWidget.content.model.cells.get(1).trusted")
    expect(report.locator("tr", has_text="y = a * a + 1").first).to_contain_text("native")
    expect(report).to_contain_text("has no graph form")
    assert report.locator("img").first.evaluate("image => image.decode().then(() => image.naturalWidth)") > 100
    assert report.locator('[style*="background"]').count() > 0
    assert lab.page.title() != "ran"
    _assert_legible_in_both_themes(lab, report)
