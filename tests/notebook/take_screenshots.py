"""Take the README's screenshots in real JupyterLab: python tests/notebook/take_screenshots.py [FOLDER]"""

import sys
import tempfile
from pathlib import Path

from lab_driver import REPORT, open_lab

SETUP = """import numpy as np
rng = np.random.default_rng(0)
x, y = rng.normal(size=(2, 2_000_000))"""

CELL = """%%graphjit --level O2 --check
r = np.sqrt(x * x + y * y + 0.5 * x * y)
noise = rng.normal(0, 0.1, len(r))
level = peak = 0.0
for value in r + noise:
    level = 0.99 * level + 0.01 * value
    peak = max(peak, level)"""


def main(folder):
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as home, open_lab(Path(home), width=1120, scale=2) as lab:
        lab.new_notebook("Python (graphmagic)")
        lab.run(SETUP)
        cell = lab.run(CELL)
        lab.page.locator(REPORT).wait_for()
        for theme in ("light", "dark"):
            lab.set_theme(theme)
            cell.screenshot(path=folder / f"report-{theme}.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[2] / "docs" / "images")
