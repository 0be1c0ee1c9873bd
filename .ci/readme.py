"""Execute nbs/index.ipynb, save its outputs, and write README.md and its figure from them.

Usage: python .ci/readme.py [--check]
"""

import argparse
import base64
import difflib
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import nbformat
from nbclient import NotebookClient

ROOT = Path(__file__).resolve().parents[1]
INDEX, README, FIGURE = ROOT / "nbs/index.ipynb", ROOT / "README.md", "nbs/index.png"
HEADER = "<!-- Generated from nbs/index.ipynb by `python .ci/readme.py`. Edit the notebook. -->"


def is_source_hidden(cell: nbformat.NotebookNode) -> bool:
    """Return whether the code of `cell` is left out of the README, and collapsed in JupyterLab."""
    return cell.source.startswith(("#| hide", "#| echo: false"))


def rebase_links(markdown: str) -> str:
    """Make the links of `markdown`, which are relative to nbs/, relative to the repository's root."""
    return re.sub(r"\]\((?!\w+:|#)", "](nbs/", markdown)


def render_readme(notebook: nbformat.NotebookNode) -> tuple[str, bytes]:
    """Return the README's text and its PNG figure. `notebook` must have exactly one figure."""
    blocks, figures = [HEADER], []
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            blocks.append(rebase_links(cell.source))
            continue
        if not is_source_hidden(cell):
            blocks.append(f"```python\n{cell.source}\n```")
        for output in cell.outputs:
            data = output.get("data", {})
            if "image/png" in data:
                figures.append(base64.b64decode(data["image/png"]))
                blocks.append(f"![Mapping recall on GEO-Aligned]({FIGURE})")
            elif "text/markdown" in data:
                blocks.append(rebase_links(data["text/markdown"]))
            else:
                blocks.append(textwrap.indent(data.get("text/plain") or output.text, "    ").rstrip())
    (figure,) = figures
    return "\n\n".join(blocks) + "\n", figure


def execute_index() -> nbformat.NotebookNode:
    """Return the index notebook with current outputs, and without stderr or execution counts."""
    notebook = nbformat.read(INDEX, 4)
    metadata = notebook.metadata.copy()
    client = NotebookClient(notebook, timeout=180, record_timing=False, coalesce_streams=True)
    client.execute(cwd=INDEX.parent, env=os.environ | {"PYTHONPATH": str(ROOT)}, stderr=subprocess.DEVNULL)
    notebook.metadata = metadata
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.metadata = {"jupyter": {"source_hidden": True}} if is_source_hidden(cell) else {}
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
            for node in (cell, *cell.outputs):
                if "execution_count" in node:
                    node.execution_count = None
    return notebook


def main() -> int:
    """Write the files, or with --check compare them, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a file is stale")
    is_check = parser.parse_args().check
    notebook = execute_index()
    text, figure = render_readme(notebook)
    if not is_check:
        nbformat.write(notebook, INDEX)
        README.write_text(text, encoding="utf-8", newline="\n")
        (ROOT / FIGURE).write_bytes(figure)
        return 0
    # A new rendering of the figure depends on the installed fonts, so only the two saved copies are compared.
    saved_text, saved_figure = render_readme(nbformat.read(INDEX, 4))
    differences = [
        line
        for name, actual in (("README.md", README.read_text(encoding="utf-8")), ("nbs/index.ipynb", saved_text))
        for line in difflib.unified_diff(actual.splitlines(), text.splitlines(), name, "expected", n=0, lineterm="")
    ]
    if saved_figure != (ROOT / FIGURE).read_bytes():
        differences.append(f"{FIGURE} differs from the figure in nbs/index.ipynb")
    print(*differences, "Stale: run python .ci/readme.py" if differences else "README.md is current", sep="\n")
    return int(bool(differences))


if __name__ == "__main__":
    sys.exit(main())
