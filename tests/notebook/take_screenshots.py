"""Take the README's screenshots in real JupyterLab: python tests/notebook/take_screenshots.py [FOLDER]"""

import sys
import tempfile
from pathlib import Path

from lab_driver import REPORT, open_lab

SETUP = "import statistics\nimport numpy as np\nrng = np.random.default_rng(0)"

CELL = """%%graphjit
prices = 100 + rng.normal(0, 0.01, 4_000_000).cumsum()
level, peak, worst = 100, 0, 0
for price in prices:
    level = 0.99 * level + 0.01 * price
    peak = max(peak, level)
    worst = max(worst, (peak - level) / peak)
typical = statistics.median(prices[::40])"""


def main(folder):
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as home, open_lab(Path(home), width=1040, scale=2) as lab:
        lab.new_notebook("Python (graphmagic)")
        lab.run(SETUP)
        cell = lab.run(CELL)
        lab.page.locator(REPORT).wait_for()
        for theme in ("light", "dark"):
            lab.set_theme(theme)
            cell.screenshot(path=folder / f"report-{theme}.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[2] / "docs" / "images")
