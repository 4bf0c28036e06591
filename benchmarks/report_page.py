"""The report of a million cells: its size, and the time until its map is drawn in Chromium."""

import json
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import stbridge

from .sections import print_table

CELL_COUNT, GENE_COUNT, REPEAT_COUNT = 1_000_000, 300, 3
CHROMIUM_FLAGS = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
_WAIT_FOR_PAINT = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def measure_page(path: Path) -> list[object]:
    """The points and genes in the map, the file's megabytes, and the median seconds to open it."""
    from playwright.sync_api import sync_playwright

    seconds = []
    with sync_playwright() as playwright:
        executable = shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS)
        for _ in range(REPEAT_COUNT):
            with browser.new_context(offline=True) as context:
                page = context.new_page()
                start = time.perf_counter()
                page.goto(path.as_uri())
                page.wait_for_selector("#map[data-state=ready]")
                page.evaluate(_WAIT_FOR_PAINT)
                seconds.append(time.perf_counter() - start)
    data = json.loads(path.read_text("utf-8").partition('id="map-data">')[2].partition("<")[0])
    megabytes = path.stat().st_size / 1e6
    return [f"{data['pointCount']:,}", len(data["genes"]), megabytes, statistics.median(seconds)]


def main() -> None:
    adata = stbridge.simulate(CELL_COUNT, GENE_COUNT, 7, kind="cells", density=0.25)
    adata.obs["domain"] = adata.obs["annotation"]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "report.html")
        stbridge.write_report(adata, path)
        header = ["Cells", "Cells drawn", "Genes in the map", "MB", "Seconds to open"]
        print_table(header, [[f"{CELL_COUNT:,}", *measure_page(path)]], digits=1)


if __name__ == "__main__":
    main()
