import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex, to_rgb
from scipy import sparse

import stbridge as sb
from stbridge import InputError, pl


def create_two_domain_lattice(side=20, labels=("1", "2")):
    """Create a square lattice of spacing 10. Genes `left` and `right` each mark one half."""
    coords = 10.0 * np.indices((side, side)).reshape(2, -1).T
    right = coords[:, 0] >= 5 * side
    adata = AnnData(sparse.csr_matrix(np.c_[~right, right, np.ones(len(right))] * 4.0))
    adata.var_names = ["left", "right", "both"]
    adata.obsm["spatial"] = coords
    adata.obs["domain"] = pd.Categorical.from_codes(right.astype(int), labels)
    return adata


def get_pixel_color(figure, point, panel=0):
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())
    x, y = figure.axes[panel].transData.transform(point)
    return pixels[int(len(pixels) - y), int(x), :3] / 255


@pytest.mark.parametrize(
    "side",
    [20, 300, pytest.param(1200, marks=pytest.mark.slow)],
    ids=["circles", "raster", "denser than pixels"],
)
def test_each_spot_has_the_color_of_its_domain(side):
    adata = create_two_domain_lattice(side)
    figure, colors = pl.domains(adata), pl.domain_colors(adata)
    assert bool(figure.axes[0].images) == (side > 20)
    assert get_pixel_color(figure, (2 * side, 7 * side)) == pytest.approx(
        to_rgb(colors["1"]), abs=0.05
    )
    assert get_pixel_color(figure, (7 * side, 2 * side)) == pytest.approx(
        to_rgb(colors["2"]), abs=0.05
    )


def test_spots_that_share_a_pixel_are_averaged():
    adata = create_two_domain_lattice(200)
    duplicated = AnnData(obs={"value": np.repeat([0.0, 1.0], adata.n_obs), "one": "a"})
    duplicated.obsm["spatial"] = np.tile(adata.obsm["spatial"], (2, 1))
    figure = pl.values(duplicated, "value", limits=(0, 1), sample_key="one")
    expected_color = matplotlib.colormaps["viridis"](0.5)[:3]
    assert get_pixel_color(figure, (500, 500)) == pytest.approx(expected_color, abs=0.05)


def test_domain_colors_are_distinct_and_stable_under_subsetting():
    adata = create_two_domain_lattice()
    adata.obs["domain"] = pd.Categorical((np.arange(400) // 5 + 1).astype(str))
    colors = pl.domain_colors(adata)
    assert len(set(colors.values())) == 80
    subset = adata[adata.obs["domain"].isin(["3", "35"])].copy()
    assert pl.domain_colors(subset) == {name: colors[name] for name in ("3", "35")}
    assert get_pixel_color(pl.domains(subset), subset.obsm["spatial"][-1]) == pytest.approx(
        to_rgb(colors["35"]), abs=0.02
    )


@pytest.mark.parametrize("scale", [1e-3, 1, 1e4])
def test_spots_of_a_lattice_touch_in_any_unit(scale):
    adata = create_two_domain_lattice()
    adata.obsm["spatial"] *= scale
    assert pl.domains(adata).axes[0].collections[0].get_widths() == pytest.approx(10 * scale)


def test_viewport_excludes_an_outlier_but_includes_a_second_fragment():
    adata = create_two_domain_lattice()
    adata.obsm["spatial"][0] = 1e7
    axes = pl.domains(adata).axes[0]
    assert axes.get_xlim()[1] < 250
    assert [text.get_text() for text in axes.texts] == ["1 far outside this view"]
    adata.obsm["spatial"][:40] = create_two_domain_lattice().obsm["spatial"][:40] + 2000
    assert pl.domains(adata).axes[0].get_xlim()[1] > 2000


def test_each_recorded_sample_is_drawn_over_its_image():
    adata = sb.simulate(600, 60, 3, n_sections=2)
    sb.find_domains(adata, 3, sample_key="sample")
    names = list(adata.obs["sample"].cat.categories)
    adata.obsm["spatial"] += 500 - adata.obsm["spatial"].min(axis=0)
    scale = 50 / adata.obsm["spatial"].max()
    adata.uns["spatial"] = {
        name: {
            "images": {"lowres": np.full((60, 60, 3), color, np.uint8)},
            "scalefactors": {"tissue_lowres_scalef": scale},
        }
        for name, color in zip(names, [(255, 0, 0), (0, 0, 255)], strict=True)
    }
    figure = pl.domains(adata)
    assert [axes.get_title() for axes in figure.axes] == names
    corners = [(axes.get_xlim()[0] + 20, axes.get_ylim()[1] + 20) for axes in figure.axes]
    assert [to_hex(get_pixel_color(figure, corners[index], index)) for index in (0, 1)] == [
        "#ff0000",
        "#0000ff",
    ]


def test_a_gene_is_dark_where_it_is_expressed():
    figure = pl.genes(create_two_domain_lattice(), ["right", "left"])
    assert (
        get_pixel_color(figure, (150, 50), 0).sum()
        < 0.3
        < 2.5
        < get_pixel_color(figure, (50, 50), 0).sum()
    )
    assert get_pixel_color(figure, (50, 50), 1).sum() < 0.3


def test_dots_show_where_markers_are_detected():
    axes = pl.markers(create_two_domain_lattice(), n_genes=1).axes[0]
    assert [label.get_text() for label in axes.get_xticklabels()] == ["left", "right"]
    sizes = axes.collections[0].get_sizes()
    assert sizes / sizes.max() == pytest.approx([1, 0, 0, 1])


def test_names_are_not_parsed_and_rcparams_are_unchanged():
    original_settings = dict(matplotlib.rcParams)
    invalid_mathtext = r"$\nosuch{$"
    adata = create_two_domain_lattice(labels=("_hidden", invalid_mathtext))
    adata.var_names = [invalid_mathtext, "$a_b$", "c"]
    adata.obs[invalid_mathtext] = adata.obs["domain"]
    domain_figure = pl.domains(adata, invalid_mathtext, sample_key="domain")
    assert [text.get_text() for text in domain_figure.legends[0].get_texts()] == [
        "_hidden",
        invalid_mathtext,
    ]
    for figure in (
        domain_figure,
        pl.genes(adata, invalid_mathtext),
        pl.markers(adata, invalid_mathtext),
    ):
        figure.savefig(io.BytesIO(), format="pdf")  # the mathtext parser would raise
    assert dict(matplotlib.rcParams) == original_settings


@pytest.mark.parametrize(
    ("plot", "expected_message"),
    [
        (lambda adata: pl.domains(adata, "absent"), "'absent' is not a column"),
        (lambda adata: pl.values(adata, "domain"), "does not hold numbers"),
        (lambda adata: pl.genes(adata, "absent"), "No gene is named 'absent'"),
        (lambda adata: pl.domains(adata, palette={"9": "red"}), "none of the labels"),
        (pl.evidence, "without n_domains"),
    ],
)
def test_input_errors_name_the_cause(plot, expected_message):
    with pytest.raises(InputError, match=expected_message):
        plot(create_two_domain_lattice())
