from math import comb

import numpy as np
import pandas as pd
import pytest
from scipy.stats import false_discovery_control
from tissues import simulate_stripes

import stbridge as st

GENES = [f"Gene{gene_index}" for gene_index in range(100)]
SETS = {"first": [*GENES[:10], "Untested"], "second": GENES[8:40], "third": GENES[50:60]}


def test_pvalues_are_hypergeometric_within_the_background():
    table = st.enrich([*GENES[:6], *GENES[9:12], GENES[0]], SETS | {"tiny": GENES[:4]}, GENES)
    tails = [
        sum(comb(size, k) * comb(100 - size, 9 - k) for k in range(overlap, 10)) / comb(100, 9)
        for size, overlap in [(10, 7), (32, 3), (10, 0)]
    ]
    assert list(table["term"]) == ["first", "second"]
    np.testing.assert_allclose(table["pvalue"], tails[:2])
    np.testing.assert_allclose(table["qvalue"], false_discovery_control(tails)[:2])
    np.testing.assert_allclose(table["fold_enrichment"], [7 / 0.9, 3 / 2.88])
    assert table["genes"][1] == "Gene10 Gene11 Gene9"


@pytest.mark.parametrize(
    ("start", "line"),
    [
        ("", "{name}\thttp://a.example\t{genes}\n"),
        ("\ufeff", '"{name}"\t"a, b"\t{genes}\t\t\r\n\t\t\r\n'),
        ("", '{name}\t"early" response\t{genes}\n'),
        ("", '{name}\t"unclosed\t{genes}\nother {name}\t5"\tUntested\n'),
        ("", '{name}\t"two\nlines, ""quoted"""\t"{name}"\t{genes}\n'),
        ("# notes\n", "{name}\t\t{genes},1.0\nempty\t\t\n"),
    ],
)
def test_gmt_file_and_mapping_give_equal_results(tmp_path, start, line):
    lines = [line.format(name=name, genes="\t".join(genes)) for name, genes in SETS.items()]
    (tmp_path / "sets.gmt").write_bytes((start + "".join(lines)).encode())
    from_file, from_mapping = (
        st.enrich(GENES[:40], sets, GENES) for sets in (tmp_path / "sets.gmt", SETS)
    )
    pd.testing.assert_frame_equal(
        from_file.drop(columns="description"), from_mapping.drop(columns="description")
    )


def test_quotes_within_a_description_are_kept(tmp_path):
    text = 'a\t"early" genes\tGene1\nb\t"""late"" genes"\tGene1\nempty\tna\n'
    (tmp_path / "sets.gmt").write_text(text)
    table = st.enrich(GENES[:5], tmp_path / "sets.gmt", GENES, min_size=1)
    assert list(table["description"]) == ['"early" genes', '"late" genes']
    assert (table.attrs["n_sets"], table.attrs["n_small_sets"]) == (2, 1)


def test_excluded_sets_and_members_are_counted():
    adata = simulate_stripes((0, 1, 2))
    genes = list(adata.var_names)
    adata.var["svg_qvalue"] = [np.nan] * 2 + [0.01] * (len(genes) - 2)
    sets = {"kept": [*genes[:10], "x", "y", "z"], "small": genes[:6], "large": genes[:20]}
    record = st.enrich(adata, sets, max_size=10).attrs
    names = ("sets", "small_sets", "large_sets", "set_genes", "missing_genes", "untested_genes")
    assert [record[f"n_{name}"] for name in names] == [1, 1, 1, 23, 3, 2]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a,about,Gene1,Gene2\n", "Line 1 .* separated by tabs"),
        (b"a\t\tGene1\na\t\tGene2\n", "Line 2 .* repeats the name 'a'"),
        (b"a\tGene1\na\tGene2\n", "has no gene sets"),
        ("µ\t\tGene1\n".encode("cp1252"), "UTF-8"),
    ],
)
def test_invalid_gmt_file_raises(tmp_path, content, message):
    (tmp_path / "sets.gmt").write_bytes(content)
    with pytest.raises(st.InputError, match=message):
        st.enrich(GENES[:10], tmp_path / "sets.gmt", GENES)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((GENES[:9], {"a": [name.upper() for name in GENES]}, GENES), r"Only 0 of 100 .*\(100 m"),
        ((GENES[:9], {"a": ["Gene1", *map(str, range(99))]}, GENES), "Only 1 of 100 .* species"),
        ((GENES[:9], SETS), "background must name"),
        ((["Other"], SETS, GENES), "'Other' are not in the background"),
        (([True, False], SETS, GENES), "must be gene names"),
        ((GENES[:2], SETS, GENES[:4]), "the largest has 4"),
    ],
)
def test_invalid_or_mismatched_gene_names_raise(arguments, message):
    with pytest.raises(st.InputError, match=message):
        st.enrich(*arguments)


def test_each_pattern_is_enriched_in_the_genes_of_one_stripe():
    adata = simulate_stripes()
    st.find_patterns(adata)
    table = st.enrich(
        adata, dict(zip("abcdefgh", adata.var_names.to_numpy().reshape(8, 10), strict=True))
    )
    significant = adata.var_names[adata.var["svg_qvalue"] < 0.05]
    assert set(table.query("group == 'variable genes'")["group_size"]) == {len(significant)}
    top_terms = table.query("group != 'variable genes' and qvalue < 1e-6")
    assert len(top_terms) == top_terms["group"].nunique() == 3
    assert set(top_terms["term"]) == {"a", "b", "c"}
    panel = st.pl.enrichment(table, top_terms["group"].iloc[0]).axes[-1]
    assert panel.patches[0].get_width() == top_terms["overlap"].iloc[0]
    assert panel.get_yticklabels()[0].get_text() == top_terms["term"].iloc[0]


def test_significant_pairs_use_tested_pairs_as_background():
    pairs = pd.DataFrame({"ligand": GENES[:20], "receptor": "Gene50_Gene51"})
    pairs["qvalue"] = [0.01] * 5 + [0.5] * 14 + [np.nan]
    expected = st.enrich([*GENES[:5], *GENES[50:52]], SETS, [*GENES[:19], *GENES[50:52]])
    pd.testing.assert_frame_equal(st.enrich(pairs, SETS), expected.assign(group="called pairs"))


@pytest.mark.parametrize("has_mean_count", [True, False])
def test_random_sets_of_highly_expressed_genes_are_not_significant(real, has_mean_count):
    adata, rng = real("dlpfc_151673_allgenes"), np.random.default_rng(0)
    st.find_svgs(adata)
    expressed = adata.var.nlargest(1500, "svg_mean_count").index
    sets = {str(index): rng.choice(expressed, 100, replace=False) for index in range(200)}
    sets["variable"] = adata.var.nlargest(100, "svg_effect").index
    if not has_mean_count:
        del adata.var["svg_mean_count"]
    table = st.enrich(adata, sets).set_index("term")
    assert (table["pvalue"].drop("variable") < 0.05).mean() < 0.07
    assert table["pvalue"].idxmin() == "variable"
