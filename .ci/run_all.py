"""Execute notebooks as JupyterLab's Run All does for a new user: flags ignored, no data set, no model, no network.

Usage: python .ci/run_all.py [NOTEBOOK_OR_DIRECTORY ...]
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import nbformat
from nbclient import NotebookClient

ROOT = Path(__file__).resolve().parents[1]
FLAG_DIRECTIVE = re.compile(r"^#\| *(data|hub|slow|gpu)\b", re.MULTILINE)
SKIP_MESSAGE = re.compile(r"Skipped: this cell needs .+ HUNSEM_FLAGS=.+\n")


@dataclass
class Report:
    """The outcome of one notebook. A skipped cell is a flagged cell that printed the skip message."""

    path: Path
    executed_count: int = 0
    skipped_count: int = 0
    seconds: float = 0.0
    errors: list[str] = field(default_factory=list)


def build_environment(cache_directory: Path) -> dict[str, str]:
    """Return this process's environment without hunsem's variables, and with empty caches in `cache_directory`."""
    removed = ("HUNSEM_", "HF_", "TRANSFORMERS_", "IN_TEST", "MPLBACKEND")
    return {name: value for name, value in os.environ.items() if not name.startswith(removed)} | {
        "XDG_CACHE_HOME": str(cache_directory),
        "HF_HOME": str(cache_directory / "huggingface"),
        "HF_HUB_OFFLINE": "1",
        "OMP_NUM_THREADS": "1",
        "PYTHONPATH": str(ROOT),
    }


def read_tracked_files() -> dict[str, tuple[int, int] | None]:
    """Return the modification time and size of each tracked file, or None for a missing one."""
    names = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, encoding="utf-8").split("\0")[:-1]
    statuses = {name: (ROOT / name).stat() if (ROOT / name).exists() else None for name in names}
    return {name: status and (status.st_mtime_ns, status.st_size) for name, status in statuses.items()}


def execute_notebook(path: Path, environment: dict[str, str], timeout: float) -> Report:
    """Execute every cell of `path` in a new kernel within `timeout` seconds. The file is not written."""
    notebook, report, start = nbformat.read(path, 4), Report(path), time.monotonic()
    cells = {index: cell for index, cell in enumerate(notebook.cells) if cell.cell_type == "code"}
    for cell in cells.values():
        cell.outputs, cell.execution_count = [], None
    client = NotebookClient(
        notebook,
        timeout_func=lambda cell: max(1, round(start + timeout - time.monotonic())),
        coalesce_streams=True,
        force_raise_errors=True,
        shutdown_kernel="immediate",
    )
    try:
        client.execute(cwd=path.parent, env=environment, stderr=subprocess.DEVNULL)
    except Exception as error:  # a cell error, a timeout or a kernel failure must not stop the other notebooks
        report.errors.append(f"{type(error).__name__}: {str(error)[-3000:]}")
    for index, cell in cells.items():
        if cell.execution_count is None:
            continue
        if not FLAG_DIRECTIVE.search(cell.source):
            report.executed_count += 1
        elif len(cell.outputs) == 1 and SKIP_MESSAGE.fullmatch(cell.outputs[0].get("text", "")):
            report.skipped_count += 1
        else:
            report.errors.append(f"cell {index + 1} is flagged, but its output is not the skip message of is_enabled")
    if not (report.executed_count or report.errors):
        report.errors.append("no cell was executed")
    report.seconds = time.monotonic() - start
    return report


def main() -> int:
    """Execute the notebooks named on the command line, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[ROOT / "nbs"])
    parser.add_argument("--workers", type=int, default=2, help="notebooks to execute at once")
    parser.add_argument("--timeout", type=float, default=180, help="seconds for each notebook")
    arguments = parser.parse_args()
    paths = []
    for path in arguments.paths:
        matches = [path] if path.is_file() else sorted(path.rglob("*.ipynb"))
        if not matches:
            parser.error(f"{path} is not a notebook or a directory of notebooks")
        paths += [match.resolve() for match in matches if ".ipynb_checkpoints" not in match.parts]

    before, reports = read_tracked_files(), []
    with tempfile.TemporaryDirectory() as cache_directory, ProcessPoolExecutor(arguments.workers) as pool:
        environment = build_environment(Path(cache_directory))
        for report in pool.map(partial(execute_notebook, environment=environment, timeout=arguments.timeout), paths):
            counts = f"{report.executed_count} executed, {report.skipped_count} skipped, {report.seconds:.0f} s"
            print(f"{'FAIL' if report.errors else 'ok  '} {os.path.relpath(report.path, ROOT)}: {counts}", flush=True)
            for error in report.errors:
                print(f"     {error}", flush=True)
            reports.append(report)
    changed = [name for name, status in read_tracked_files().items() if status != before.get(name)]
    for name in changed:
        print(f"FAIL {name}: a notebook wrote to this tracked file")

    failed_count = sum(bool(report.errors) for report in reports)
    print(
        f"Run All: {len(reports) - failed_count} notebooks passed, {failed_count} failed; "
        f"{sum(report.executed_count for report in reports)} cells executed, "
        f"{sum(report.skipped_count for report in reports)} flagged cells skipped; {len(changed)} tracked files written"
    )
    return int(bool(failed_count or changed))


if __name__ == "__main__":
    sys.exit(main())
