"""Calibration, power and cost of compare_conditions."""

import logging
from itertools import combinations

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

import stbridge

from .sections import load_section, print_table
from .timing import measure_seconds

FDR = 0.05
SYNOVIUM_DOMAIN_COUNTS = (4, 6, 8)
TABLES = ("abundance", "colocalization", "expression")
# The numbers of control and treated sections, and whether each patient has one of each.
DESIGNS = ((2, 2, False), (3, 3, False), (3, 9, False), (12, 12, False), (5, 5, True))


def compare(adata: AnnData, **options):
    return stbridge.compare_conditions(
        adata, "condition", "patient", sample_key="sample", **options
    )


def format_null_rates(results, table_name: str) -> str:
    pvalues = pd.concat(
        [result[table_name]["pvalue"] for result in results if len(result[table_name])]
    )
    pvalues = pvalues.dropna()
    rates = " / ".join(f"{100 * (pvalues < level).mean():.2f}" for level in (0.05, 0.01, 0.001))
    return f"{rates} ({len(pvalues):,})"


def summarize_null(name: str, results) -> list[str]:
    families = [
        table["qvalue"].min() < FDR
        for result in results
        for table_name in TABLES
        for _, table in result[table_name].dropna(subset="pvalue").groupby("groupby")
    ]
    rates = [format_null_rates(results, table_name) for table_name in TABLES]
    return [name, *rates, f"{sum(families)} of {len(families)}"]


def permute_synovium(gene_count: int = 300) -> list[str]:
    """Every split of the six patients into three and three, with other genes in each."""
    adata, rng = load_section("st_synovium"), np.random.default_rng(0)
    keys = [f"domain_{count}" for count in SYNOVIUM_DOMAIN_COUNTS]
    for count, key in zip(SYNOVIUM_DOMAIN_COUNTS, keys, strict=True):
        stbridge.find_domains(adata, count, sample_key="sample", key_added=key)
    patients = adata.obs["patient"].astype("category").cat.codes
    results = []
    for treated in combinations(range(1, 6), 3):
        adata.obs["condition"] = patients.isin(treated)
        genes = rng.permutation(adata.n_vars) < gene_count
        results.append(compare(adata, groupby=keys[0], mask_var=genes))
        results.append(compare(adata, groupby=keys[1:], expression=False))
    return summarize_null("Synovium, 3 vs. 3", results)


def simulate_study(
    design: tuple[int, int, bool], seed: int, gene_count: int = 100, cell_count: int = 400
) -> AnnData:
    """Sections that differ in layout, and by a factor for each gene, but not by condition."""
    control_count, treated_count, is_paired = design
    count = control_count + treated_count
    adata = stbridge.simulate(
        cell_count * count, gene_count, 3, kind="cells", n_sections=count, random_state=seed
    )
    sections = adata.obs["sample"].cat.codes
    adata.obs["condition"] = np.where(sections < control_count, "control", "treated")
    adata.obs["patient"] = sections % control_count if is_paired else sections
    return adata


def format_design(design: tuple[int, int, bool]) -> str:
    return f"{design[0]} vs. {design[1]}{', paired' if design[2] else ''}"


def simulate_null(design: tuple[int, int, bool], study_count: int = 40) -> list[str]:
    results = [
        compare(simulate_study(design, seed, 20), expression=False) for seed in range(study_count)
    ]
    # One cell type a study: the types share each section's gene factors, so their tests correlate.
    for seed in range(50, 50 + study_count // 8):
        adata = simulate_study(design, seed, 400)
        adata = adata[adata.obs["cell_type"] == adata.obs["cell_type"].mode()[0]]
        results.append(compare(adata, colocalization=False))
    return summarize_null(f"Simulated, {format_design(design)}", results)


def simulate_null_abundance(design: tuple[int, int, bool], study_count: int = 150) -> list[str]:
    """More studies than `simulate_null`, since each has only six correlated tests of abundance."""
    results = [
        compare(simulate_study(design, seed, 20), colocalization=False, expression=False)
        for seed in range(1000, 1000 + study_count)
    ]
    return [format_design(design), format_null_rates(results, "abundance")]


def plant_expression(design: tuple[int, int, bool], study_count: int = 8) -> list[object]:
    """Halve a tenth of the genes in one domain, in either condition, by binomial thinning."""
    true_count = false_count = planted_count = 0
    for seed in range(100, 100 + study_count):
        adata, rng = simulate_study(design, seed, 200), np.random.default_rng(seed)
        planted = rng.choice(adata.n_vars, adata.n_vars // 10, replace=False)
        counts = adata.X.toarray().astype(np.int64)
        for condition, genes in (("control", planted[:15]), ("treated", planted[15:])):
            spots = (adata.obs["annotation"] == "domain_1") & (adata.obs["condition"] == condition)
            block = np.ix_(spots, genes)
            counts[block] = rng.binomial(counts[block], 0.5)
        adata.X = sparse.csr_array(counts)
        table = compare(adata, groupby="annotation", colocalization=False).expression
        calls = table[table["qvalue"] < FDR]
        is_true = (calls["group"] == "domain_1") & calls["gene_index"].isin(planted)
        true_count += is_true.sum()
        false_count += (~is_true).sum()
        planted_count += len(planted)
    return [
        format_design(design),
        f"{true_count} of {planted_count}",
        f"{false_count} of {true_count + false_count}",
    ]


def plant_abundance(design: tuple[int, int, bool], study_count: int = 10) -> list[str]:
    """Remove 80% of one cell type from the treated, which changes no gene within a type."""
    results, found_count = [], 0
    for seed in range(200, 200 + study_count):
        adata, rng = simulate_study(design, seed, cell_count=1000), np.random.default_rng(seed)
        cell_type = adata.obs["cell_type"].cat.categories[0]
        is_target = (adata.obs["cell_type"] == cell_type) & (adata.obs["condition"] == "treated")
        result = compare(
            adata[~is_target | (rng.random(adata.n_obs) < 0.2)], expression=seed % 4 == 0
        )
        found_count += cell_type in result.abundance.query("qvalue < @FDR")["group"].tolist()
        results.append(result)
    rates = [format_null_rates(results, table_name) for table_name in TABLES[1:]]
    return [format_design(design), f"{found_count} of {study_count}", *rates]


def main() -> None:
    logging.getLogger("stbridge").setLevel(logging.ERROR)
    print("\nPercent of p-values below 0.05 / 0.01 / 0.001 (tests), with no true difference")
    header = ["Study", *map(str.capitalize, TABLES), "Families with a call"]
    print_table(header, [permute_synovium(), *map(simulate_null, DESIGNS)])
    print_table(["More studies", "Abundance"], [simulate_null_abundance(DESIGNS[1])])
    header = ["Twofold change in one domain", "Genes found", "False calls"]
    print_table(header, map(plant_expression, DESIGNS[1:4]))
    header = ["One type fivefold rarer", "Found", "Colocalization", "Expression"]
    print_table(header, map(plant_abundance, [DESIGNS[1], DESIGNS[3]]))


def report_speed(gene_count: int = 2000) -> None:
    adata = simulate_study((6, 6, False), 0, gene_count, cell_count=5000)
    seconds = [
        measure_seconds(lambda flag=flag: compare(adata, groupby="annotation", expression=flag), 1)
        for flag in (False, True)
    ]
    print_table(
        ["Study", "Without expression, s", "With expression, s"],
        [[f"{adata.n_obs:,} cells, {gene_count:,} genes, 3 domains", *seconds]],
    )


if __name__ == "__main__":
    main()
