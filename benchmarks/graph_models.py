"""StaR's accuracy with and without training, and the speed and memory of both graph models."""

from collections.abc import Iterator
from functools import partial

from anndata import AnnData
from sklearn.metrics import adjusted_rand_score

import stbridge

from .sections import count_regions, load_section, print_table
from .timing import measure_added_seconds, measure_process, measure_seconds, time_peer

# Pairs of a section and `n_genes`.
STAR_CASES = [
    ("dlpfc_151674", 200),
    ("dlpfc_151673", 200),
    ("dlpfc_151508_200g", 200),
    ("her2st_H1", 200),
    ("dlpfc_151674", 3000),
    ("dlpfc_151673", 3000),
]


def _score_star(adata: AnnData, **options: int) -> float:
    stbridge.find_domains(adata, count_regions(adata), "star", **options)
    labeled = adata.obs.dropna(subset="annotation")
    return adjusted_rand_score(labeled["annotation"], labeled["domain"])


def _compare_training() -> Iterator[list[object]]:
    for name, n_genes in STAR_CASES:
        score = partial(_score_star, load_section(name), n_genes=n_genes)
        yield [f"`{name}`", f"{n_genes:,}", score(n_epochs=0), score()]


def report_accuracy() -> None:
    print_table(["Section", "`n_genes`", "Untrained", "Trained"], _compare_training(), 3)


def _compare_speed() -> Iterator[list[object]]:
    name = "dlpfc_151673"
    adata = load_section(name)
    stbridge.StaR(n_epochs=1).fit(adata)  # imports torch
    peer_epoch_seconds = time_peer("spot2vector", name)
    published = partial(stbridge.Spot2vector, recipe="published")
    yield ["StaR, whole fit", _time_fit(stbridge.StaR, adata), time_peer("stagate", name)]
    whole_fit_seconds = _time_fit(stbridge.Spot2vector, adata)
    yield ["Spot2vector, whole fit", whole_fit_seconds, 1500 * peer_epoch_seconds]
    epoch_seconds = measure_added_seconds(lambda n: published(n_epochs=n).fit(adata), 1, 7) / 6
    yield ['Spot2vector, an epoch of `recipe="published"`', epoch_seconds, peer_epoch_seconds]


def _time_fit(model: type, adata: AnnData) -> float:
    return measure_seconds(lambda: model().fit(adata), 1)


def report_speed() -> None:
    print_table(["Job", "Seconds", "The peer's"], _compare_speed())
    code = (
        "import stbridge as st; cells = st.simulate(200_000, 300, 7, kind='cells', density=0.25);"
        "st.{}().fit(cells)"
    )
    rows = ([name, *measure_process(code.format(name))] for name in ("StaR", "Spot2vector"))
    print_table(["200,000 cells", "Seconds", "Peak GB"], rows, 1)
