"""Starts a private JupyterLab on this machine, and drives it in Chromium."""

import contextlib
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time

from playwright.sync_api import expect, sync_playwright

from graphmagic.notebook.kernelspec import install_kernel

REPORT = "div.graphmagic-report:visible"
SECONDS = 90


def find_chromium():
    names = [os.environ.get("CHROMIUM", ""), "chromium", "chromium-browser", "google-chrome"]
    return next(filter(None, map(shutil.which, names)), None)


class Lab:
    def __init__(self, page, folder):
        self.page, self.folder = page, folder

    def command(self, name, **arguments):
        self.page.evaluate(
            "async ([name, given]) => { await jupyterapp.commands.execute(name, given) }", [name, arguments]
        )

    def new_notebook(self, kernel_label):
        self.command("launcher:create")
        card = f'.jp-LauncherCard[data-category="Notebook"][title="{kernel_label}"]:visible'
        self.page.locator(card).click()
        expect(self.page.locator(".jp-KernelName:visible, .jp-Toolbar-kernelName:visible").first).to_contain_text(
            kernel_label
        )
        expect(self.page.locator('.jp-Notebook-ExecutionIndicator[data-status="idle"]:visible')).to_be_visible()

    def run(self, code):
        """Type into the last cell, run it, and return it."""
        cells = self.page.locator(".jp-Notebook:visible .jp-CodeCell")
        cell = cells.nth(cells.count() - 1)
        cell.locator(".cm-content").fill(code)
        self.page.keyboard.press("Shift+Enter")
        expect(cell.locator(".jp-InputPrompt")).to_have_text(re.compile(r"\[\d+\]:"))
        return cell

    def set_theme(self, shade):
        self.command("apputils:change-theme", theme=f"JupyterLab {shade.title()}")
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-name", f"JupyterLab {shade.title()}")
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)


@contextlib.contextmanager
def open_lab(home, *, width=1100, height=1200, scale=1):
    """`home` is an empty folder. The notebooks are in `Lab.folder`."""
    expect.set_options(timeout=SECONDS * 1000)
    with _server(home) as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=["--disable-quic"])
        page = browser.new_page(viewport={"width": width, "height": height}, device_scale_factor=scale)
        page.set_default_timeout(SECONDS * 1000)
        page.goto(url)
        page.locator(".jp-LauncherCard").first.wait_for()
        expect(page.locator("#jupyterlab-splash")).to_have_count(0)
        page.evaluate("jupyterapp.shell.collapseLeft()")
        yield Lab(page, home / "notebooks")


@contextlib.contextmanager
def _server(home):
    folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR", "GRAPHMAGIC_CACHE_DIR")
    environment = {**os.environ, **{name: str(home / name) for name in folders}}
    environment["JUPYTER_PATH"] = str(home / "share" / "jupyter")
    install_kernel(str(home))
    (home / "notebooks").mkdir()
    settings = home / "JUPYTER_CONFIG_DIR/lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True)
    (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false", "checkForUpdates": false}')
    token = secrets.token_hex(16)
    arguments = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"),
        *(f"--IdentityProvider.token={token}", "--expose-app-in-browser", "--LabApp.extension_manager=readonly"),
        *("--LabApp.news_url=None", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"),
    ]
    with (home / "server.log").open("w") as log:
        server = subprocess.Popen(arguments, cwd=home / "notebooks", env=environment, stdout=log, stderr=log)
    try:
        yield f"{_address(server, home)}lab?token={token}"
    finally:
        server.terminate()
        try:
            server.wait(20)
        except subprocess.TimeoutExpired:
            server.kill()


def _address(server, home):
    deadline = time.monotonic() + SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        for path in (home / "JUPYTER_RUNTIME_DIR").glob("jpserver-*.json"):
            with contextlib.suppress(ValueError):  # It is still being written.
                return json.loads(path.read_text())["url"]
        time.sleep(0.1)
    raise RuntimeError(f"JupyterLab did not start:\n{(home / 'server.log').read_text()}")
