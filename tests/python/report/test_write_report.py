import html
import re

import numpy as np
import pytest

import stbridge
from stbridge import InputError
from stbridge.report.citations import add_citations

NAMES = {1: "肿瘤", 2: "ورم", 3: "<b>Опухоль</b>"}


@pytest.fixture(scope="module")
def adata():
    adata = stbridge.simulate(400, 60, 3, kind="cells")
    stbridge.find_domains(adata, 3)
    stbridge.find_svgs(adata)
    stbridge.rename_domains(adata, NAMES)
    return adata


@pytest.fixture(scope="module")
def report_path(adata, tmp_path_factory):
    return stbridge.write_report(
        adata,
        tmp_path_factory.mktemp("report") / "report.html",
        title="<i>がん</i>",
        colocalization=stbridge.find_colocalization(adata, "cell_type"),
    )


def read_prose(path):
    return html.unescape(re.sub(r"(?s)<script.*?</script>|<[^>]*>", "", path.read_text("utf-8")))


@pytest.mark.slow
def test_the_report_has_stored_and_given_results_and_cites_them(report_path):
    titles = re.findall(r"<h2>(.*?)</h2>", report_path.read_text("utf-8"))
    assert {"Domains", "Markers", "Variable genes", "Colocalization", "Methods"} <= set(titles)
    prose = read_prose(report_path)
    assert "<i>がん</i>" in prose and NAMES[3] in prose
    assert "(Benjamini and Hochberg 1995)" in prose and "Benjamini Y, Hochberg Y" in prose
    assert "Muzellec" not in prose
    assert not re.search(r"\w\.csv", prose)


@pytest.mark.slow
def test_the_report_names_no_flags(adata, tmp_path):
    adata = adata.copy()
    stbridge.cluster_cells(adata)
    path = stbridge.write_report(adata, tmp_path / "report.html")
    assert "are assumed to be single cells" in read_prose(path)
    assert not re.search("--(observations|genes|min-distance)", path.read_text("utf-8"))


@pytest.mark.slow
def test_exclusions_of_a_comparison_are_counted(tmp_path):
    adata = stbridge.simulate(500, 40, 3)
    unit_index, spot_index = np.divmod(np.arange(500), 100)
    adata.obs["patient"] = np.array(list("aabbc"))[unit_index]
    adata.obs["condition"] = np.array(["before", "after"])[unit_index % 2]
    adata.obs["zone"] = np.where((spot_index < 5) & (unit_index < 3), "rare", "common")
    stbridge.find_svgs(adata)
    comparison = stbridge.compare_conditions(
        adata, "condition", "patient", groupby="zone", colocalization=False
    )
    path = stbridge.write_report(adata, tmp_path / "report.html", comparison=comparison)
    prose = " ".join(html.unescape(re.sub("<[^>]*>", " ", path.read_text("utf-8"))).split())
    assert "Expression is not tested in 1 of 2 groups of “zone”" in prose
    for row in ("paired design 1 3", "under 10 spots 3 8", "replicates or counts 1 2"):
        assert row in prose


@pytest.mark.slow
def test_a_report_is_replaced_and_the_object_is_unchanged(adata, report_path, tmp_path):
    path = tmp_path / "copy.html"
    path.write_bytes(report_path.read_bytes())
    original = adata.copy()
    stbridge.write_report(adata, path, title="Second")
    assert "<h1>Second</h1>" in path.read_text("utf-8")
    assert list(tmp_path.iterdir()) == [path]
    assert adata.obs.equals(original.obs) and adata.uns.keys() == original.uns.keys()


@pytest.mark.parametrize("content", ["", "<!DOCTYPE html><title>My stbridge report</title>"])
def test_another_file_is_not_replaced(adata, tmp_path, content):
    (path := tmp_path / "page.html").write_text(content)
    with pytest.raises(InputError, match="is not a stbridge report"):
        stbridge.write_report(adata, path)
    assert path.read_text() == content


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"genes": ["absent"]}, "No gene is named 'absent'"),
        ({"truth": "absent"}, "truth='absent'"),
        ({"colocalization": [1]}, "result of find_colocalization, not a list"),
        ({"comparison": {}}, "whole result of compare_conditions"),
    ],
)
def test_an_invalid_option_writes_nothing(adata, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        stbridge.write_report(adata, tmp_path / "report.html", **options)
    assert not list(tmp_path.iterdir())


def test_a_method_is_cited_once_and_a_name_of_the_user_is_not():
    text, references = add_citations(
        ["By k-means on “mclust”. Labels were renamed: 1 to Leiden.", "By k-means."]
    )
    assert text == (
        "By k-means (Lloyd 1982) on “mclust”. Labels were renamed: 1 to Leiden. By k-means."
    )
    assert [reference[:5] for reference in references] == ["Lloyd"]


def test_tables_sort_and_filter_and_figures_load(report_path, open_page):
    page = open_page(report_path)
    assert page.evaluate(
        "[...document.querySelectorAll('figure > img')].every(image => image.naturalWidth > 0)"
    )
    details = page.locator("details", has_text="markers of each domain")
    details.locator("summary").click()

    def read_column(number):
        cells = details.locator(f"tbody tr:not([hidden]) td:nth-child({number})")
        return cells.evaluate_all("cells => cells.map(cell => cell.dataset.value)")

    domains, genes = np.array(read_column(1)), read_column(2)
    aucs, qvalues = (np.array(read_column(number), float) for number in (4, 10))
    for expected in (sorted(qvalues, reverse=True), sorted(qvalues), list(qvalues)):
        details.get_by_role("button", name="q-value").click()
        assert list(map(float, read_column(10))) == expected

    threshold = round(float(np.median(aucs[domains == NAMES[1]])), 3)
    details.locator("input").fill(f"domain = {NAMES[1]}, AUC > {threshold}")
    expected_genes = list(np.array(genes)[(domains == NAMES[1]) & (aucs > threshold)])
    assert expected_genes and read_column(2) == expected_genes
    assert details.locator("output").inner_text().startswith(f"{len(expected_genes)} of")
    details.locator("input").fill("ورم")
    assert set(read_column(1)) == {NAMES[2]}

    page.set_viewport_size({"width": 688, "height": 1000})  # the printable width of A4
    page.emulate_media(media="print")
    assert not details.locator("input").is_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 688
