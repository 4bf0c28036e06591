import re

import pytest

import stbridge
from stbridge import report

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("analyze", "expected"),
    [
        (lambda adata: adata.obs.insert(0, "cell_type", adata.obs["annotation"]), ["Cell types"]),
        (stbridge.find_svgs, ["Variable genes"]),
        (lambda adata: stbridge.find_domains(adata, 3, key_added="zone"), ["Domains", "Markers"]),
        (
            lambda adata: adata.obs.insert(0, "domain", adata.obs["annotation"]),
            ["Domains", "Markers"],
        ),
        (stbridge.cluster_cells, ["Cell clusters"]),
    ],
    ids=["cell_types", "variable_genes", "domains", "user_domains", "clusters"],
)
def test_one_result_gives_a_report(analyze, expected):
    adata = stbridge.simulate(300, 40, 3)
    adata.obs = adata.obs[["annotation"]].copy()
    analyze(adata)
    stored_keys = list(adata.uns)
    page = report.render_report(report.collect_results(adata, "A section"))
    titles = re.findall("<h2>(.*)</h2>", page)
    assert [title for title in titles if title not in ("Notes", "Left out")] == [
        *expected,
        "Quality",
        "Methods",
    ]
    assert list(adata.uns) == stored_keys
