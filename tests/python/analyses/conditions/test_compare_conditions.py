import subprocess
import sys

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import stbridge
from stbridge import InputError
from stbridge.analyses.neighborhoods.colocalization import compute_pair_effects
from stbridge.io.anndata_adapter import to_dataset


def simulate_study(section_count=8, gene_count=40):
    adata = stbridge.simulate(
        300 * section_count, gene_count, 3, kind="cells", n_sections=section_count
    )
    sections = adata.obs["sample"].cat.codes
    adata.obs["patient"] = sections
    adata.obs["condition"] = np.where(sections < section_count // 2, "control", "treated")
    return adata


@pytest.fixture
def study():
    return simulate_study()


def compare(adata, **options):
    defaults = {"sample_key": "sample", "expression": False}
    return stbridge.compare_conditions(adata, "condition", "patient", **(defaults | options))


def transform_fractions(adata, rows):
    fractions = pd.crosstab(rows, adata.obs["cell_type"], normalize="index")
    return np.arcsin(np.sqrt(fractions))


def get_abundance(result, groups):
    return result.abundance.set_index("group").loc[list(groups)]


def test_abundance_is_a_t_test_of_patients_not_sections(study):
    study.obs["patient"] //= 2
    values = transform_fractions(study, study.obs["patient"])
    result = compare(study)
    table = get_abundance(result, values.columns)
    np.testing.assert_allclose(table["pvalue"], stats.ttest_ind(values[2:], values[:2]).pvalue)
    np.testing.assert_allclose(table["effect"], values[2:].mean() - values[:2].mean())
    np.testing.assert_allclose(table["mean"], (np.sin(values[2:]) ** 2).mean())
    np.testing.assert_allclose(table["qvalue"], stats.false_discovery_control(table["pvalue"]))
    assert set(table["n_replicates"]) == {2}
    assert result["abundance"] is result.abundance
    assert result.expression.empty and "log2_fold_change" in result.expression


def test_paired_design_equals_paired_t_test_without_unpaired_patients(study, caplog):
    study.obs["patient"] = np.array([0, 1, 2, 3, 0, 1, 2, 4])[study.obs["patient"]]
    study.obs["age"] = 30 + study.obs["patient"] ** 2
    values = transform_fractions(study, study.obs["sample"])
    result = compare(study, covariates="age")
    table = get_abundance(result, values.columns)
    np.testing.assert_allclose(table["pvalue"], stats.ttest_rel(values[4:7], values[:3]).pvalue)
    np.testing.assert_allclose(table["mean"], (np.sin(values[4:7]) ** 2).mean())
    assert set(table["n_replicates"]) == {3}
    assert result.attrs["min_permutation_pvalue"] == 2 / 8
    assert "2 replicates occur in one condition only" in caplog.text
    assert "'age' is not used" in caplog.text


def test_covariate_adjustment_equals_partial_regression(study):
    ages = np.array([30, 41, 52, 38, 45, 66, 59, 40.0])
    study.obs["age"] = ages[study.obs["patient"]]
    values = transform_fractions(study, study.obs["patient"])

    def remove_age(response):
        return response - np.polyval(np.polyfit(ages, response, 1), ages)

    fit = stats.linregress(remove_age(np.arange(8) // 4), remove_age(values.iloc[:, 0].to_numpy()))
    row = get_abundance(compare(study, covariates=["age"]), values.columns).iloc[0]
    assert row["effect"] == pytest.approx(fit.slope)
    statistic = fit.slope / fit.stderr * np.sqrt(5 / 6)  # the age uses one degree of freedom
    assert row["pvalue"] == pytest.approx(2 * stats.t.sf(abs(statistic), 5))


@pytest.mark.parametrize("baseline", [2, 2.0, "2"])
def test_each_condition_is_compared_with_baseline(baseline):
    study = simulate_study(9)
    study.obs["condition"] = study.obs["patient"] // 3 + 1
    values = transform_fractions(study, study.obs["patient"]).iloc[:, 0]
    result = compare(study, baseline=baseline)
    table = get_abundance(result, [values.name]).set_index("condition")
    means = values.to_numpy().reshape(3, 3).mean(axis=1)
    np.testing.assert_allclose(table.loc[["1", "3"], "effect"], means[[0, 2]] - means[1])
    assert set(table["baseline"]) == {"2"}
    assert result.attrs["min_permutation_pvalue"] == 0.1


def test_default_groups_include_fractions(study):
    study.obs["domain"] = study.obs["annotation"]
    study.obsm["cell_fractions"] = pd.get_dummies(study.obs["cell_type"], dtype=float)
    result = compare(study)
    assert result.attrs["params"]["groupby"] == ["domain", "cell_type", "cell_fractions"]
    for table in (result.abundance, result.colocalization):
        pvalues = table.groupby("groupby")["pvalue"].agg(list)
        np.testing.assert_allclose(pvalues["cell_fractions"], pvalues["cell_type"])


def test_planted_attraction_is_found():
    study, rng = simulate_study(), np.random.default_rng(0)
    x = study.obsm["spatial"][:, 0]
    is_attracted = (study.obs["condition"] == "treated") & (rng.random(study.n_obs) < 0.8)
    codes = rng.integers(5, size=study.n_obs)
    is_left = x < np.quantile(x, 0.4)
    codes[is_attracted] = np.where(is_left, codes % 2, 2 + codes % 3)[is_attracted]
    study.obs["cell_type"] = np.array(list("abcde"))[codes]
    row = compare(study).colocalization.set_index(["source", "target"]).loc[("a", "b")]
    effects = compute_pair_effects(to_dataset(study, sample_key="sample"), "cell_type")["a", "b"]
    assert row["pvalue"] == pytest.approx(stats.ttest_ind(effects[4:], effects[:4]).pvalue)
    assert row["effect"] > 0.5 and row["qvalue"] < 0.05


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"condition": "aaaaaaab"}, {}, "'b' of 'condition' have only one replicate"),
        ({"patient": "ppppqrst"}, {}, "'control' of 'condition' have only one replicate"),
        ({"condition": "aaaaaaaa"}, {}, "has only the value 'a'"),
        ({"batch": "xxxxyyzz"}, {"covariates": "batch"}, "confounded with the covariates 'batch'"),
        (
            {"patient": "ppqqrrss"},
            {"covariates": "sample"},
            "'sample' varies within the replicates",
        ),
        ({"patient": "pqrsptuv"}, {}, "fewer than two paired replicates"),
        ({"patient": "ppqqrrss", "condition": "ababcdcd"}, {}, "confounded with the pairing"),
        ({"batch": "abcdaefg"}, {"covariates": "batch"}, "no residual degrees of freedom"),
        ({}, {"baseline": "healthy"}, "baseline='healthy' is not a value"),
        ({}, {"groupby": "patient"}, "also condition_key or replicate_key"),
        ({}, {"groupby": "missing"}, "groupby='missing' is not a column"),
        ({}, {"covariates": 3}, "covariates must be a name"),
    ],
)
def test_invalid_design_names_the_cause(study, columns, options, message):
    for name, values in columns.items():
        study.obs[name] = np.array(list(values))[study.obs["sample"].cat.codes]
    with pytest.raises(InputError, match=message):
        compare(study, **options)


def test_spots_are_rejected_as_replicates(study):
    study.obs["patient"] = study.obs_names
    with pytest.raises(InputError, match="not spots"):
        compare(study)


@pytest.mark.slow
def test_separately_clustered_sections_are_rejected():
    study = simulate_study(4)
    sections = [study[study.obs["patient"] == index].copy() for index in range(4)]
    for section in sections:
        stbridge.find_domains(section, 2)
    with pytest.raises(InputError, match="clustered separately"):
        compare(anndata.concat(sections))


@pytest.mark.slow
def test_missing_extra_is_reported_before_the_design_is_read():
    code = (
        "import sys; sys.modules['pydeseq2'] = None; import stbridge\n"
        "stbridge.compare_conditions(stbridge.simulate(100, 20), 'absent', 'absent')"
    )
    process = subprocess.run(
        [sys.executable, "-c", f"import sys; sys.path[:] = {sys.path!r}; {code}"],
        capture_output=True,
        text=True,
    )
    assert 'pip install ".[conditions]"' in process.stderr.splitlines()[-1]


@pytest.mark.slow
@pytest.mark.pydeseq2
def test_expression_change_is_found_in_its_domain_only(capfd, recwarn):
    study = simulate_study(gene_count=60)
    counts = study.X.toarray()
    flat_genes = np.flatnonzero(study.var["role"] == "flat")
    planted = flat_genes[np.argsort(counts[:, flat_genes].sum(axis=0))[-4:]]
    is_treated = study.obs["condition"] == "treated"
    is_target = study.obs["annotation"] == "domain_1"
    counts[np.ix_(is_treated & is_target, planted[:3])] *= 4
    counts[np.ix_(~is_treated & is_target, planted[3:])] = 0
    study.X = sparse.csr_array(counts)
    study.obs["in_tissue"] = np.arange(study.n_obs) % 10 > 0
    genes = np.arange(60) != np.setdiff1d(range(60), planted)[0]
    table = compare(study, groupby="annotation", expression=True, mask_var=genes).expression
    calls = table[table["qvalue"] < 0.01].set_index("gene_index")
    assert set(calls.index) == set(planted) and set(calls["group"]) == {"domain_1"}
    assert list(calls["gene"]) == list(study.var_names[calls.index])
    # Each section has its own random factor for each gene, which the mean averages out.
    assert calls.loc[planted[:3], "log2_fold_change"].mean() == pytest.approx(2, abs=0.3)
    assert 5 < calls.loc[planted[3], "log2_fold_change"] < 20
    assert not capfd.readouterr().out and not recwarn.list


@pytest.mark.slow
@pytest.mark.pydeseq2
def test_expression_with_only_fractions_is_independent_of_order(study):
    study.obsm["cell_fractions"] = pd.get_dummies(study.obs.pop("cell_type"), dtype=float)
    tables = [
        compare(adata, expression=True).expression.set_index("gene").sort_index()
        for adata in (study, study[::-1, ::-1].copy())
    ]
    assert set(tables[0]["group"]) == {"all"}
    np.testing.assert_allclose(tables[0]["pvalue"], tables[1]["pvalue"], rtol=1e-6)


def test_plot_draws_each_replicate(study):
    result = compare(study)
    axes = stbridge.pl.conditions(result, n_rows=1).axes[0]
    fractions = pd.crosstab(study.obs["patient"], study.obs["cell_type"], normalize="index")
    drawn = np.concatenate([points.get_offsets()[:, 0] for points in axes.collections])
    np.testing.assert_allclose(drawn, fractions[result.abundance["group"][0]])
    bars = stbridge.pl.conditions(result, "colocalization", n_rows=3).axes[0].patches
    np.testing.assert_allclose(
        [bar.get_width() for bar in bars], result.colocalization["effect"][:3]
    )
    with pytest.raises(InputError, match="expression table has no rows"):
        stbridge.pl.conditions(result, "expression")


def read_study_sheet(study, directory, columns, order=range(8)):
    sheet = pd.DataFrame(columns).assign(patient=range(8), sample=list("abcdefgh"))
    sheet["path"] = sheet["sample"] + ".h5ad"
    for index, path in enumerate(sheet["path"]):
        section = study[study.obs["patient"] == index].copy()
        section.obs = section.obs[["cell_type"]]
        with anndata.settings.override(allow_write_nullable_strings=True):
            section.write_h5ad(directory / path)
    sheet.iloc[list(order)].to_csv(directory / "sheet.csv", index=False)
    return stbridge.read_samples(directory / "sheet.csv")


def test_sheet_gives_the_same_baseline_and_numeric_covariate(study, tmp_path, caplog):
    columns = {
        "condition": np.repeat(["day2", "day10"], 4),
        "age": np.array([41, 55, 63, 48, 70, 59, 9, 44.5]),
    }
    adata = read_study_sheet(study, tmp_path, columns, range(7, -1, -1))
    for name, values in columns.items():
        study.obs[name] = values[study.obs["patient"]]
    actual, expected = (compare(data, covariates="age") for data in (adata, study))
    pd.testing.assert_frame_equal(actual.abundance, expected.abundance)
    assert actual.attrs["covariate_types"] == {"age": "numeric"}
    assert "The baseline is 'day2'" in caplog.text and "'age' is fitted as numeric" in caplog.text


def test_identifiers_and_text_are_categorical_covariates(study, tmp_path):
    columns = {
        "batch": [3, 7, 20, 3] * 2,
        "scanner": ["01", "05", "09", "01"] * 2,
        "operator": [1, 2, 3, 1] * 2,
        "dose": [0, 10, 50, 0] * 2,
    }
    others = {"condition": list("aaaabbbb"), "age": [41, "NA", 63, 48] * 2}
    adata = read_study_sheet(study, tmp_path, columns | others)
    adata.obs["dose"] = adata.obs["dose"].astype(str)
    types = compare(adata, covariates=list(columns)).attrs["covariate_types"]
    assert types == dict.fromkeys(columns, "categorical")
    with pytest.raises(InputError, match="'age' is missing or infinite"):
        compare(adata, covariates="age")


@pytest.mark.parametrize("name", ["patient", "Donor_ID"])
def test_sections_of_one_subject_are_rejected_as_replicates(study, name):
    sections = study.obs.pop("patient")
    options = {"sample_key": "sample", "expression": False, "colocalization": False}
    study.obs[name] = sections
    result = stbridge.compare_conditions(study, "condition", "sample", **options)
    assert result.attrs["n_replicates"] == [4, 4]
    study.obs[name] = sections // 2
    with pytest.raises(InputError, match=f"Set replicate_key .* to '{name}'"):
        stbridge.compare_conditions(study, "condition", "sample", **options)
