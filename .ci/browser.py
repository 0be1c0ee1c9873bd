"""Use the index page in JupyterLab through Chromium: see its figure, click its links, and Run All.

Usage: python .ci/browser.py
Requires the playwright package, and chromium on PATH.
"""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Locator, Page, expect, sync_playwright
from run_all import ROOT, build_environment

TIMEOUT_SECONDS = 120
CHROMIUM_ARGUMENTS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
CURRENT_TAB = "#jp-main-dock-panel .lm-TabBar-tab.lm-mod-current"


@contextmanager
def start_jupyterlab(directory: Path, theme: str = "JupyterLab Light") -> Iterator[str]:
    """Serve a copy of nbs/ and data/results/ from `directory` on loopback, and yield the index page's URL.

    As with `jupyter lab nbs/index.ipynb`, the server's root is nbs/.
    """
    for name in ("nbs", "data/results"):
        shutil.copytree(ROOT / name, directory / name)
    settings = {
        "apputils-extension/themes": {"theme": theme},
        "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
        "notebook-extension/tracker": {"windowingMode": "none"},  # keeps off-screen cells in the document
    }
    for name, values in settings.items():
        path = directory / f"config/lab/user-settings/@jupyterlab/{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values), encoding="utf-8")
    environment = build_environment(directory / "cache") | {
        "JUPYTER_CONFIG_DIR": str(directory / "config"),
        "JUPYTER_RUNTIME_DIR": str(directory / "runtime"),
        "JUPYTER_TOKEN": secrets.token_hex(),
    }
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--ip=127.0.0.1", "--port=0", "--log-level=ERROR"]
    command += ["--LabApp.extension_manager=readonly", "--LabApp.expose_app_in_browser=True"]
    command += ["--allow-root"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    with subprocess.Popen(command, cwd=directory / "nbs", env=environment) as server:
        try:
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while not any((directory / "runtime").glob("jpserver-*-open.html")):  # written after the server's JSON file
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"JupyterLab did not start; its exit status is {server.returncode}")
                time.sleep(0.2)
            info = json.loads(next((directory / "runtime").glob("jpserver-*.json")).read_bytes())
            yield f"{info['url']}lab/tree/index.ipynb?token={info['token']}"
        finally:
            server.terminate()


@contextmanager
def open_page(url: str) -> Iterator[Page]:
    """Yield a page of headless Chromium at `url`."""
    if not (executable := shutil.which("chromium")):
        sys.exit("chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=CHROMIUM_ARGUMENTS)
        page = browser.new_page(viewport={"width": 1400, "height": 1000})
        page.set_default_timeout(1000 * TIMEOUT_SECONDS)
        expect.set_options(timeout=1000 * TIMEOUT_SECONDS)
        page.goto(url)
        yield page
        browser.close()


def locate_notebook(page: Page) -> Locator:
    """Return the panel of the current tab, once it displays a cell."""
    notebook = page.locator(f"[id='{page.locator(CURRENT_TAB).get_attribute('data-id')}']")
    expect(notebook.locator(".jp-Cell").first).to_be_attached()
    return notebook


def check_figure(notebook: Locator) -> None:
    """Assert that `notebook` displays one image, and that the image has loaded."""
    expect(notebook.locator(".jp-RenderedImage img")).to_have_count(1)
    expect(notebook.locator(".jp-RenderedImage img")).not_to_have_js_property("naturalWidth", 0)


def run_all_cells(page: Page) -> int:
    """Choose Run All in the current notebook, assert that no cell fails, and return the number of code cells."""
    page.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.ready")
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator(".lm-Menu [data-command='runmenu:run-all']").click()
    cells = "jupyterapp.shell.currentWidget.model.toJSON().cells.filter(cell => cell.cell_type == 'code')"
    is_finished = "cells.at(-1).execution_count || cells.some(cell => cell.outputs.some(output => output.ename))"
    page.wait_for_function(f"() => {{ const cells = {cells}; return {is_finished}; }}", polling=500)
    results = page.evaluate(cells)
    errors = [f"{out['ename']}: {out['evalue']}" for cell in results for out in cell["outputs"] if "ename" in out]
    assert not errors, f"Run All failed: {errors}"
    assert all(cell["execution_count"] for cell in results), "Run All left a cell unexecuted"
    return len(results)


def click_links(page: Page) -> int:
    """Click each link of the current notebook, assert that its target opens, and return the number of targets."""
    links = locate_notebook(page).locator(".jp-RenderedMarkdown a:not(.jp-InternalAnchorLink)")
    factory = "jupyterapp.docRegistry.getWidgetFactory('Notebook')"
    for name in ("preferKernel", "canStartKernel"):  # a kernel for each target would take most of the time
        page.evaluate(f"() => {{ Object.defineProperty({factory}, '{name}', {{value: false}}) }}")
    targets = set()
    for index in range(links.count()):
        expect(link := links.nth(index)).to_have_attribute("href", re.compile("/files/"))
        target = link.get_attribute("href").partition("/files/")[2].partition("?")[0]
        if target not in targets:
            link.click()
            expect(page.locator(CURRENT_TAB)).to_have_text(Path(target).name)
            locate_notebook(page)
            page.evaluate("() => jupyterapp.shell.currentWidget.dispose()")  # closes it with no prompt to save
            expect(page.locator(CURRENT_TAB)).to_have_text("index.ipynb")
            targets.add(target)
    assert targets, "the index page has no links"
    return len(targets)


def main() -> None:
    """Run the checks, and print what they covered."""
    with tempfile.TemporaryDirectory() as directory, start_jupyterlab(Path(directory)) as url, open_page(url) as page:
        expect(page.locator(CURRENT_TAB)).to_have_text("index.ipynb")
        check_figure(locate_notebook(page))
        cell_count = run_all_cells(page)
        check_figure(locate_notebook(page))
        link_count = click_links(page)
    print(f"JupyterLab: the figure loaded, Run All executed {cell_count} cells, and {link_count} links opened")


if __name__ == "__main__":
    main()
