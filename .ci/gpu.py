"""Run every GPU check and benchmark, with no network, nbdev or installation: python .ci/gpu.py OUTPUT_DIRECTORY

Each notebook runs in its own process, cell by cell, and a failing cell does not stop the others.
The benchmark records and gpu_checks.json, the outcome of each flagged cell, go to OUTPUT_DIRECTORY.
Further arguments select notebooks, such as tests/gpu.
"""

import json
import multiprocessing
import os
import sys
import time
import traceback
from concurrent.futures import Future, ProcessPoolExecutor
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]


def run_notebook(path: Path) -> list[dict[str, Any]]:
    """Return the outcome of each cell of the notebook at `path` that is flagged or fails."""
    os.chdir(path.parent)
    namespace, outcomes = {"__name__": "__main__", "display": print}, []
    for index, cell in enumerate(json.loads(path.read_bytes())["cells"]):
        if cell["cell_type"] != "code":
            continue
        source, start, error = "".join(cell["source"]), time.perf_counter(), None
        try:
            exec(compile(source, f"{path.stem}, cell {index}", "exec"), namespace)
        except Exception as exception:
            traceback.print_exc(limit=-8)
            error = repr(exception)
        if error or "#| gpu" in source:
            outcomes.append({"cell": index, "seconds": round(time.perf_counter() - start, 1), "error": error})
            print(path.stem, outcomes[-1], flush=True)
    return outcomes


def start_notebook(path: Path) -> Future:
    """Run the notebook at `path` in a new process."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn")).submit(run_notebook, path)


def main(output_directory: Path, names: list[str]) -> int:
    """Run the checks side by side, then the benchmarks one at a time. Return the number of failures."""
    output_directory.mkdir(parents=True, exist_ok=True)
    sys.path.insert(0, str(ROOT))
    python_path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    os.environ.update(HUNSEM_FLAGS="gpu", HUNSEM_BENCHMARKS=str(output_directory), PYTHONPATH=python_path)
    paths = [ROOT / "nbs" / f"{name}.ipynb" for name in names] or sorted(ROOT.glob("nbs/[tb]*/gpu*.ipynb"))
    futures = {path: start_notebook(path) for path in paths if path.parent.name == "tests"}
    for path in (path for path in paths if path not in futures):
        for future in futures.values():
            future.exception()
        futures[path] = start_notebook(path)
    results = {}
    for path, future in futures.items():
        error = future.exception()  # the process crashed
        results[f"{path.parent.name}/{path.stem}"] = [{"error": repr(error)}] if error else future.result()
    (output_directory / "gpu_checks.json").write_text(json.dumps(results, indent=1) + "\n")
    errors = [outcome["error"] for outcomes in results.values() for outcome in outcomes]
    print(f"{errors.count(None)} passed, {len(errors) - errors.count(None)} failed")
    return len(errors) - errors.count(None)


if __name__ == "__main__":
    sys.exit(bool(main(Path(sys.argv[1]).resolve(), sys.argv[2:])) if sys.argv[1:] else __doc__)
