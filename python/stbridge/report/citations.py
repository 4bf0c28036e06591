"""The sources of the methods that the methods paragraph names."""

import re
from collections.abc import Iterable
from typing import NamedTuple


class Source(NamedTuple):
    pattern: str
    """Matches the name of the method in a description."""
    citation: str
    reference: str


SOURCES = (
    Source(
        r"Benjamini-Hochberg (?:correction|false discovery rate)",
        "Benjamini and Hochberg 1995",
        "Benjamini Y, Hochberg Y (1995). Controlling the false discovery rate: a practical and "
        "powerful approach to multiple testing. Journal of the Royal Statistical Society, Series "
        "B 57:289-300.",
    ),
    Source(
        r"Louvain(?: algorithm| clustering)?",
        "Blondel et al. 2008",
        "Blondel VD, Guillaume JL, Lambiotte R, Lefebvre E (2008). Fast unfolding of communities "
        "in large networks. Journal of Statistical Mechanics 2008:P10008.",
    ),
    Source(
        r"platform factor for each gene",
        "as in Cable et al. 2022",
        "Cable DM, Murray E, Zou LS, Goeva A, Macosko EZ, Chen F, Irizarry RA (2022). Robust "
        "decomposition of cell type mixtures in spatial transcriptomics. Nature Biotechnology "
        "40:517-526.",
    ),
    Source(
        r"Gaussian mixtures?(?: models?)?",
        "Dempster et al. 1977",
        "Dempster AP, Laird NM, Rubin DB (1977). Maximum likelihood from incomplete data via the "
        "EM algorithm. Journal of the Royal Statistical Society, Series B 39:1-38.",
    ),
    Source(
        r"area under the ROC curve",
        "Hanley and McNeil 1982",
        "Hanley JA, McNeil BJ (1982). The meaning and use of the area under a receiver operating "
        "characteristic (ROC) curve. Radiology 143:29-36.",
    ),
    Source(
        r"principal components",
        "Hotelling 1933",
        "Hotelling H (1933). Analysis of a complex of statistical variables into principal "
        "components. Journal of Educational Psychology 24:417-441.",
    ),
    Source(
        r"adjusted Rand index",
        "Hubert and Arabie 1985",
        "Hubert L, Arabie P (1985). Comparing partitions. Journal of Classification 2:193-218.",
    ),
    Source(
        r"k-means",
        "Lloyd 1982",
        "Lloyd SP (1982). Least squares quantization in PCM. IEEE Transactions on Information "
        "Theory 28:129-137.",
    ),
    Source(
        r"quasi-likelihood F-tests",
        "Lund et al. 2012",
        "Lund SP, Nettleton D, McCarthy DJ, Smyth GK (2012). Detecting differential expression in "
        "RNA-sequence data using quasi-likelihood with shrunken dispersion estimates. Statistical "
        "Applications in Genetics and Molecular Biology 11(5).",
    ),
    Source(
        r"PyDESeq2",
        "Muzellec et al. 2023",
        "Muzellec B, Teleńczuk M, Cabeli V, Andreux M (2023). PyDESeq2: a python package for bulk "
        "RNA-seq differential expression analysis. Bioinformatics 39:btad547.",
    ),
    Source(
        r"arcsine square root fractions",
        "Phipson et al. 2022",
        "Phipson B, Sim CB, Porrello ER, Hewitt AW, Powell J, Oshlack A (2022). propeller: testing "
        "for differences in cell type proportions in single cell data. Bioinformatics "
        "38:4720-4726.",
    ),
    Source(
        r"Potts model",
        "Potts 1952",
        "Potts RB (1952). Some generalized order-disorder transformations. Proceedings of the "
        "Cambridge Philosophical Society 48:106-109.",
    ),
    Source(
        r"score tests?",
        "Rao 1948",
        "Rao CR (1948). Large sample tests of statistical hypotheses concerning several parameters "
        "with applications to problems of estimation. Proceedings of the Cambridge Philosophical "
        "Society 44:50-57.",
    ),
    Source(
        r"Gaussian process regression",
        "Rasmussen and Williams 2006",
        "Rasmussen CE, Williams CKI (2006). Gaussian Processes for Machine Learning. MIT Press.",
    ),
    Source(
        r"mclust",
        "Scrucca et al. 2016",
        "Scrucca L, Fop M, Murphy TB, Raftery AE (2016). mclust 5: clustering, classification and "
        "density estimation using Gaussian finite mixture models. The R Journal 8(1):289-317.",
    ),
    Source(
        r"Leiden(?: algorithm| clustering)?",
        "Traag et al. 2019",
        "Traag VA, Waltman L, van Eck NJ (2019). From Louvain to Leiden: guaranteeing "
        "well-connected communities. Scientific Reports 9:5233.",
    ),
    Source(
        r"StaR(?:'s prior)?",
        "Wei 2026",
        "Wei X (2026). StaR: a stability-aware representation learning framework for spatial "
        "domain identification. Google Summer of Code final work product, UC Santa Cruz Open "
        "Source Program Office.",
    ),
)
"""In the order of the reference list."""

_PATTERN = re.compile(
    # The user's names are quoted, or are in the sentences that `rename_domains` appends.
    r"""(?<!\w)'[^']*'|"[^"]*"|“[^”]*”|Labels were renamed.*|"""
    + "|".join(rf"\b({source.pattern})\b" for source in SOURCES),
    re.DOTALL,
)


def add_citations(descriptions: Iterable[str]) -> tuple[str, list[str]]:
    """The joined `descriptions`, with a citation at each method's first mention, and references."""
    cited_indices: set[int] = set()

    def append_citation(match: re.Match[str]) -> str:
        if match.lastindex is None or (index := match.lastindex - 1) in cited_indices:
            return match[0]
        cited_indices.add(index)
        return f"{match[0]} ({SOURCES[index].citation})"

    text = " ".join(_PATTERN.sub(append_citation, description) for description in descriptions)
    return text, [SOURCES[index].reference for index in sorted(cited_indices)]
