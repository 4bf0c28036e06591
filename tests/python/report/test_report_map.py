"""Drives the report's map in Chromium, and compares what it shows with the data."""

import base64
import io
import json
import re

import anndata
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import stbridge as sb
from stbridge import report
from stbridge.cli import main
from stbridge.io.label_files import read_label_table
from stbridge.report import viewer
from stbridge.report.viewer.genes import rank_genes

MARKUP = "</script><img src=x onerror=alert(1)><!--<script>层"
SECTIONS = ["left", MARKUP]
GRID_SIDE, PITCH, MICRONS_PER_PIXEL = 12, 100, 0.5
RED, BLUE = (255, 0, 0), (0, 0, 255)


def create_grid(side=GRID_SIDE, sections=SECTIONS):
    """Square grids with domain 1 in the top half, over an image that is red above blue."""
    rows, columns = np.tile(np.divmod(np.arange(side**2), side), len(sections))
    is_top = rows < side // 2
    counts = np.random.default_rng(0).poisson(3, (len(rows), 20))
    counts[:, 0] = np.where(is_top, 300 + columns, 0)
    adata = anndata.AnnData(counts.astype(np.float32))
    adata.obs_names = [f"s{index}" for index in range(len(rows))]
    adata.var_names = ["PCP4", MARKUP, *(f"gene{index}" for index in range(2, 20))]
    adata.obs["sample"] = pd.Categorical(np.repeat(sections, side**2), sections)
    adata.obs["domain"] = pd.Categorical(np.where(is_top, "1", np.where(columns < 6, "2", "3")))
    adata.obs["domain_confidence"] = columns / side
    adata.obs["cell_type"] = pd.Categorical(np.where(is_top, MARKUP, "other"))
    offsets = 3 * side * adata.obs["sample"].cat.codes.to_numpy(int)
    adata.obsm["spatial"] = PITCH * (np.column_stack([columns + offsets, rows]) + 1.0)
    image = np.repeat(np.array([RED, BLUE], np.uint8), 65, axis=0)[:, None].repeat(130, axis=1)
    factors = {"tissue_hires_scalef": 0.1, "microns_per_pixel": MICRONS_PER_PIXEL}
    adata.uns["spatial"] = {sections[0]: {"images": {"hires": image}, "scalefactors": factors}}
    return adata


class MapDriver:
    """Addresses the map by the rows and columns of `create_grid`, in the initial view."""

    def __init__(self, page, side=GRID_SIDE):
        self.page, self.side = page, side
        self.wait_until_ready()

    def wait_until_ready(self):
        self.page.wait_for_selector("#map[data-state=ready]")

    def get_position(self, row, column):
        self.page.locator("#map-frame").scroll_into_view_if_needed()
        box = self.page.locator("#map-frame").bounding_box()
        size = self.page.evaluate(
            "JSON.parse(document.getElementById('map-data').textContent).sections[0].size[1]"
        )
        pitch, center = box["height"] * PITCH / size, (self.side - 1) / 2
        return (
            box["x"] + box["width"] / 2 + (column - center) * pitch,
            box["y"] + box["height"] / 2 + (row - center) * pitch,
        )

    def read_tooltip(self, row, column):
        self.page.mouse.move(*self.get_position(row, column))
        tooltip = self.page.locator("#map-tooltip")
        return tooltip.text_content().split("\n") if tooltip.is_visible() else []

    def assert_color(self, row, column, expected):
        """BokehJS paints asynchronously, so the screenshot is retried."""
        x, y = self.get_position(row, column)
        for _ in range(20):
            screenshot = self.page.screenshot(clip={"x": x, "y": y, "width": 1, "height": 1})
            actual = Image.open(io.BytesIO(screenshot)).getpixel((0, 0))[:3]
            if np.allclose(actual, expected, atol=6):
                return
            self.page.wait_for_timeout(100)
        pytest.fail(f"The color at ({row}, {column}) is {actual}; expected {expected}.")

    def drag_through(self, *vertices):
        first, *others = (self.get_position(*vertex) for vertex in vertices)
        self.page.mouse.move(*first)
        self.page.mouse.down()
        for position in others:
            self.page.mouse.move(*position, steps=3)
        self.page.mouse.up()

    def select_option(self, name, label):
        self.page.select_option(f"#map-{name}", label=label)
        self.wait_until_ready()

    def search_gene(self, name):
        self.page.fill("#map-gene", name)
        self.page.press("#map-gene", "Enter")
        self.wait_until_ready()

    def download_file(self, name):
        with self.page.expect_download() as download:
            self.page.click(f"#map-download-{name}")
        return download.value.path()


def get_domain_color(adata, label):
    return tuple(bytes.fromhex(sb.pl.domain_colors(adata)[label][1:]))


def write_page(adata, path):
    path.write_text(report.render_report(report.collect_results(adata, MARKUP)), "utf-8")
    return path


def pack_data(results, max_bytes=10**7, table_genes=()):
    return json.loads(viewer.pack_map_data(results, table_genes, max_bytes))


@pytest.fixture(scope="module")
def grid():
    return create_grid()


@pytest.fixture(scope="module")
def grid_path(grid, tmp_path_factory):
    return write_page(grid, tmp_path_factory.mktemp("map") / "report.html")


@pytest.fixture
def driver(open_page, grid_path):
    return MapDriver(open_page(grid_path))


def test_map_shows_labels_values_and_genes_over_the_image(driver, grid):
    page = driver.page
    driver.assert_color(2, 3, get_domain_color(grid, "1"))
    driver.assert_color(9, 8, get_domain_color(grid, "3"))
    assert driver.read_tooltip(2, 3) == ["s27", "Domain: 1", f"cell_type: {MARKUP}"]

    page.get_by_role("checkbox", name="1", exact=True).uncheck()
    driver.assert_color(2, 3, RED)
    assert driver.read_tooltip(2, 3) == []
    page.click("#map-show-all")
    driver.select_option("layer", "Domain confidence")
    assert driver.read_tooltip(2, 3)[1] == "Domain confidence: 0.25"

    driver.search_gene("pcp4")
    depths = grid.X.sum(axis=1)
    expected = np.log1p(303 * np.median(depths) / depths[27])
    assert driver.read_tooltip(2, 3)[1] == f"PCP4: {expected:.2f} (count 303)"
    driver.assert_color(9, 8, (252, 253, 191))  # the low end of magma_r
    driver.search_gene("absent")
    assert "No gene is named “absent”" in page.inner_text("#map-message")

    driver.search_gene(MARKUP)
    driver.select_option("section", MARKUP)
    assert page.text_content("#map-title") == MARKUP
    assert driver.read_tooltip(2, 3)[0] == "s171"
    assert page.locator("#map-scale").is_hidden()  # this section has no scale factors
    assert page.locator("img[src=x]").count() == 0

    page.locator("[data-gene=PCP4]").first.click()
    driver.wait_until_ready()
    assert page.text_content("#map-title") == "PCP4"


def test_zoom_pan_scale_bar_and_print(driver, grid):
    page = driver.page
    pitch_pixels = driver.get_position(0, 1)[0] - driver.get_position(0, 0)[0]

    def measure_pitch():
        """The pixels between spots, according to the scale bar."""
        microns = float(page.inner_text("#map-scale").removesuffix(" µm"))
        width = page.locator("#map-scale").bounding_box()["width"]
        return width / microns * MICRONS_PER_PIXEL * PITCH

    assert measure_pitch() == pytest.approx(pitch_pixels, rel=0.01)
    page.click("#map-zoom-in")
    assert measure_pitch() == pytest.approx(2 * pitch_pixels, rel=0.01)
    page.mouse.move(*driver.get_position(5, 5))
    page.mouse.wheel(0, -300)
    page.wait_for_timeout(300)
    assert measure_pitch() > 2.1 * pitch_pixels
    page.click("#map-reset")
    driver.drag_through((5, 5), (5, 7))
    assert driver.read_tooltip(2, 5)[0] == "s27"

    page.click("#map-reset")
    driver.assert_color(9, 5, get_domain_color(grid, "2"))
    page.pdf(page_ranges="1")
    url = page.evaluate("document.getElementById('map-print').toDataURL()")
    printed = np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))))
    for label in "123":
        assert (printed[..., :3] == get_domain_color(grid, label)).all(axis=2).mean() > 0.03


def test_downloaded_labels_round_trip(driver, grid, tmp_path):
    page, names = driver.page, ['=HYPERLINK("x"), 层', "+5"]
    for label, name in zip("123", [*names, names[1]], strict=True):
        page.get_by_label(f"Name of domain {label}").fill(name)
    driver.assert_color(9, 8, get_domain_color(grid, "2"))
    names_path = driver.download_file("names").rename(tmp_path / "names.csv")
    assert list(pd.read_csv(names_path)["name"]) == ["'" + names[0], "'+5", "'+5"]

    page.click("#map-lasso")
    square = [(0.5, 0.5), (0.5, 3.5), (2.5, 3.5), (2.5, 0.5), (0.5, 0.5)]
    driver.drag_through(*square)
    assert "Type a label" in page.inner_text("#map-message")
    for section, name in zip(SECTIONS, names, strict=True):
        driver.select_option("section", section)
        page.fill("#map-example-label", name)
        driver.drag_through(*square)
    page.fill("#map-example-label", "mistake")
    driver.drag_through(*square)
    page.click("#map-undo")
    examples_path = driver.download_file("examples").rename(tmp_path / "examples.csv")
    assert read_label_table(examples_path).to_numpy().tolist() == [
        [f"s{offset + index}", name, section]
        for offset, name, section in zip((0, 144), names, SECTIONS, strict=True)
        for index in (13, 14, 15, 25, 26, 27)
    ]

    adata = grid.copy()
    del adata.obs["domain"], adata.obs["domain_confidence"], adata.uns["spatial"]
    adata.write_h5ad(tmp_path / "in.h5ad")
    arguments = ["run", tmp_path / "in.h5ad", "-o", tmp_path / "out", "--domains", 3, "--labels"]
    assert main(list(map(str, [*arguments, names_path, examples_path]))) == 0
    obs = anndata.read_h5ad(tmp_path / "out" / "result.h5ad").obs
    assert set(obs["domain"]) == set(names)
    assert list(obs.loc[["s13", "s157"], "region"]) == names


def test_many_points_are_sampled_and_rasterized(open_page, tmp_path, monkeypatch):
    monkeypatch.setattr(viewer, "MAX_POINTS", 24_000)
    adata = create_grid(160, ["only"])
    del adata.uns["spatial"]
    driver = MapDriver(open_page(write_page(adata, tmp_path / "report.html")), 160)
    assert "sample of 24,000 of 25,600 spots" in driver.page.inner_text("#map-caption")
    driver.page.fill("#map-size", "2")
    driver.assert_color(40, 80, get_domain_color(adata, "1"))
    driver.assert_color(120, 80, get_domain_color(adata, "3"))
    driver.assert_color(120, 2, get_domain_color(adata, "2"))
    driver.search_gene("gene19")
    spot, value = driver.read_tooltip(40, 80)[:2]
    assert abs(int(spot[1:]) - (40 * 160 + 80)) <= 161
    assert value.endswith(f"(count {adata[spot, 'gene19'].X.item():.0f})")


def test_policy_allows_only_the_embedded_scripts(grid_path):
    page = grid_path.read_text("utf-8")
    policy = re.search(r'Content-Security-Policy" content="([^"]*)', page)[1]
    directives = dict(directive.split(" ", 1) for directive in policy.split("; "))
    assert directives["default-src"] == "'none'"
    assert all(source.startswith("'sha256-") for source in directives["script-src"].split())
    assert MARKUP not in page


def test_size_limit_keeps_extra_genes_then_table_genes_then_markers(grid):
    results = report.collect_results(grid)
    results.extra_genes = [7]
    assert list(rank_genes(results, ["gene9"])[:3]) == [7, 9, 0]
    text = viewer.pack_map_data(results, ["gene9"], 10**7)
    assert len(json.loads(text)["genes"]) == grid.n_vars
    max_bytes = len(text) - 2000
    text = viewer.pack_map_data(results, ["gene9"], max_bytes)
    labels = [gene[0] for gene in json.loads(text)["genes"]]
    assert max_bytes - 500 < len(text) <= max_bytes
    assert labels[:3] == ["gene7", "gene9", "PCP4"]


@pytest.mark.parametrize(
    ("factors", "expected"),
    [({"spot_diameter_fullres": 65}, 1.0), ({"spot_diameter_fullres": 100}, None), ({}, None)],
)
def test_visium_unit_comes_from_the_spot_pitch(factors, expected):
    adata = create_grid(sections=["only"])
    adata.uns["spatial"]["only"]["scalefactors"] = factors
    assert pack_data(report.collect_results(adata))["sections"][0]["micronsPerUnit"] == expected


def test_every_result_has_a_layer():
    adata = sb.simulate(400, 60, 3)
    sb.find_domains(adata, 3)
    sb.find_svgs(adata)
    sb.find_patterns(adata)
    adata.obs["examples"] = adata.obs["annotation"].iloc[::10]
    sb.annotate_domains(adata, "examples")
    sb.deconvolve_spots(adata, sb.simulate(400, 60, 3), "cell_type")
    names = {layer["name"] for layer in pack_data(report.collect_results(adata))["layers"]}
    fractions = {f"Fraction of {name}" for name in adata.obsm["cell_fractions"]}
    assert {"Domain", "Region", "Region confidence", "Pattern 1", *fractions} <= names
