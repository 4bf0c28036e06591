"""VISGP: length scales, the published test, and speed compared with the paper's recipe."""

from collections.abc import Iterator
from time import perf_counter

import gpytorch
import numpy as np
import torch
from anndata import AnnData
from scipy.stats import spearmanr

import stbridge

from .calibration import SECTION_NAMES
from .sections import print_table
from .svg_checks import (
    FDR,
    compute_null_means,
    draw_depth_null,
    draw_negative_binomial,
    load_filtered_section,
)


def _score_length_scale_recovery() -> Iterator[list[object]]:
    """Correlate fitted and true length scales of 100 log-normal fields, among 400 null genes."""
    rng = np.random.default_rng(0)
    for name in ("dlpfc_151673", "st_breast_layer2"):
        adata = load_filtered_section(name)
        adata = adata[:, np.argsort(-adata.X.sum(axis=0))[:500]].copy()
        coords, means = adata.obsm["spatial"], compute_null_means(adata)
        scales = np.ptp(coords, axis=0).max() * np.geomspace(0.04, 0.4, 100)
        genes = rng.choice(500, 100, replace=False)
        for gene, scale in zip(genes, scales, strict=True):
            waves = coords @ rng.normal(size=(2, 300)) / scale + rng.uniform(0, 2 * np.pi, 300)
            means[:, gene] *= np.exp(0.5 * np.cos(waves).sum(axis=1) / np.sqrt(150))
        simulated = draw_negative_binomial(adata, means, 10, rng)
        row: list[object] = [f"`{name}`"]
        for n_inducing in (20, None):
            table = (
                stbridge.VISGP(n_inducing=n_inducing)
                .fit(simulated, genes=simulated.var_names[genes])
                .table
            )
            row.append(float(spearmanr(table["length_scale"], scales)[0]))
        yield row


def compare_length_scales(adata: AnnData, n_genes: int) -> np.ndarray:
    """Return the `find_svgs` to `VISGP` length scale ratios of the `n_genes` largest effects."""
    strongest = stbridge.find_svgs(adata, copy=True).var.nlargest(n_genes, "svg_effect")
    fits = stbridge.VISGP().fit(adata, genes=strongest.index).table
    return strongest["svg_length_scale"].to_numpy() / fits["length_scale"].to_numpy()


def _summarize_agreement() -> Iterator[list[object]]:
    for name in (
        *SECTION_NAMES,
        "st_mob_rep11",
        "dlpfc_151674",
        "st_pdac_a",
        "osmfish",
        "seqfish_embryo2",
    ):
        ratios = compare_length_scales(load_filtered_section(name), 30)
        yield [f"`{name}`", float(np.median(ratios)), f"{np.mean(np.abs(np.log2(ratios)) < 1):.0%}"]


def _count_significant_genes() -> Iterator[list[object]]:
    real = load_filtered_section("st_breast_layer2")
    rng = np.random.default_rng(0)
    shuffled = real.copy()
    shuffled.obsm["spatial"] = rng.permutation(real.obsm["spatial"])
    cases = {
        "Real": real,
        "Depth null": draw_depth_null(real, rng)[0],
        "Coordinates shuffled": shuffled,
    }
    for name, adata in cases.items():
        row: list[object] = [name]
        for test in ("published", "adjusted"):
            results = stbridge.find_svgs(adata, test=test, copy=True).var
            fraction = (results["svg_pvalue"].dropna() < 0.05).mean()
            row.append(f"{(results['svg_qvalue'] < FDR).sum():,} ({fraction:.0%})")
        yield row


class _ReferenceGP(gpytorch.models.ApproximateGP):
    def __init__(self, inducing: torch.Tensor) -> None:
        distribution = gpytorch.variational.CholeskyVariationalDistribution(len(inducing))
        super().__init__(gpytorch.variational.VariationalStrategy(self, inducing, distribution))
        self.kernel = gpytorch.kernels.ScaleKernel(gpytorch.kernels.RBFKernel())

    def forward(self, points: torch.Tensor) -> gpytorch.distributions.MultivariateNormal:
        return gpytorch.distributions.MultivariateNormal(
            torch.zeros(len(points)), self.kernel(points)
        )


def _fit_reference_elbo(coords: np.ndarray, counts: np.ndarray) -> float:
    """Fit one gene as the paper does, by 1,000 Adam steps on all parameters; return the ELBO."""
    points = torch.tensor((coords - coords.mean(axis=0)) / coords.std(axis=0).mean()).float()
    values = torch.tensor((counts - counts.mean()) / counts.std()).float()
    torch.manual_seed(0)
    model, likelihood = _ReferenceGP(torch.randn(20, 2)), gpytorch.likelihoods.GaussianLikelihood()
    elbo = gpytorch.mlls.VariationalELBO(likelihood, model, len(values))
    optimizer = torch.optim.Adam(elbo.parameters(), 0.01)
    for _ in range(1000):
        optimizer.zero_grad()
        loss = -elbo(model(points), values)
        loss.backward()
        optimizer.step()
    return -loss.item() * len(values)


def _compare_speed() -> Iterator[list[object]]:
    for name in ("st_breast_layer2", "dlpfc_151673"):
        adata = load_filtered_section(name)
        genes = adata.var_names[np.argsort(-adata.X.sum(axis=0))[:3000:10]]
        model = stbridge.VISGP(recipe="published").fit(adata, genes=genes[:1])
        start = perf_counter()
        elbos = model.fit(adata, genes=genes).table["elbo"][::50]
        seconds = (perf_counter() - start) / len(genes)
        start = perf_counter()
        columns = adata[:, genes[::50]].X.toarray().T
        reference_elbos = [_fit_reference_elbo(adata.obsm["spatial"], column) for column in columns]
        reference_seconds = (perf_counter() - start) / len(columns)
        gain = elbos.to_numpy() - reference_elbos
        yield [
            f"`{name}`",
            1000 * seconds,
            1000 * reference_seconds,
            gain.mean(),
            gain.min(),
        ]


def report_accuracy() -> None:
    print_table(["Spearman", "20 inducing points", "Default"], _score_length_scale_recovery())
    print_table(["30 strongest genes", "Median ratio", "Within twofold"], _summarize_agreement())
    print_table(
        ["Genes called (fraction with p < 0.05)", "Published", "Default"],
        _count_significant_genes(),
    )


def report_speed() -> None:
    header = ["Data", "ms a gene", "The paper's recipe", "ELBO gained", "At least"]
    print_table(header, _compare_speed(), 1)
