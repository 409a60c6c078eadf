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


NARROW_CELL = """%%graphjit --graph
worst = 0.0
for path in range(400):
    for step in range(9000):
        worst = max(worst, abs(np.sin(path * 0.37 + step) * np.cos(step * 0.011 - path) + 0.25 * np.sqrt(step)))
middle = statistics.median(np.random.default_rng(0).random(300_000).tolist())"""
LINE_BOXES = """cell => {
    const text = document.createRange();
    text.setStart(cell, 0), text.setEndBefore(cell.querySelector('[style*=float]'));
    const lefts = new Map();
    for (const box of [...text.getClientRects()].reverse()) lefts.set(Math.round(box.top / 8), box.left);
    return [...lefts.values()].reverse().map(left => left - cell.getBoundingClientRect().left);
}"""


def test_a_window_of_900_pixels_with_the_file_browser_open(lab):
    lab.page.set_viewport_size({"width": 900, "height": 1800})
    lab.new_notebook("Python (graphmagic)")
    lab.command("filebrowser:activate")
    lab.run("import numpy as np, statistics")
    cell = lab.run(NARROW_CELL)
    report = cell.locator(REPORT)
    expect(report.locator("summary").first).to_contain_text("faster")
    frame = report.bounding_box()
    assert frame["width"] < 600
    assert report.locator("table").first.bounding_box()["width"] <= frame["width"] + 1
    time, source = (report.locator("tr", has_text="worst = max").locator("td").nth(each) for each in (2, 3))
    expect(time).to_contain_text("ms")
    _, *wrapped = source.evaluate(LINE_BOXES)
    assert wrapped
    assert min(wrapped) > 8 * 7  # The line is indented by eight characters.
    assert report.locator("img").evaluate("image => image.decode().then(() => image.width / image.naturalWidth)") == 1
    _assert_legible_in_both_themes(lab, report)
    for theme in ("dark", "light") if (folder := os.environ.get("SCREENSHOTS")) else ():
        lab.set_theme(theme)
        lab.page.screenshot(path=f"{folder}/narrow-{theme}.png")
