"""Translation of Python's literals and names in a message to R's."""

import re

from ..core.validation import format_install_hint

_INSTALL_HINT = (
    "install it in the Python that reticulate::py_config() shows, or restart R and choose "
    "another Python with RETICULATE_PYTHON."
)
_PHRASES = {
    **{
        format_install_hint(extra): _INSTALL_HINT for extra in ("models", "dask", "r", "conditions")
    },
    "find_domains; in R, findDomains": "findDomains()",
    "true or false": "TRUE or FALSE",
    "a column of the spots; they have": "a column of the spots; colData(spe) has",
    "call fit first": "fit it first",
    "annotate_domains": "annotateDomains()",
    "annotate_cells": "annotateCells()",
    "cluster_cells": "clusterCellStates()",
    "deconvolve_spots": "deconvolveSpots()",
    "score_gene_sets": "scoreGeneSets()",
    "reference_layer": "assay.type.ref",
    "rename_domains": "renameDomains()",
    "compare_conditions": "compareConditions()",
    "find_colocalization": "findColocalization()",
    "find_gradients": "findGradients()",
    "find_domains": "findDomains()",
    "find_interactions": "findInteractions()",
    "find_markers": "findDomainMarkers()",
    "find_patterns": "findPatterns()",
    "find_svgs": "findSVGs()",
    "map_query": "mapQuery()",
    "mask_var": "subset.row",
    "seed_sweep": "seedSweep()",
}
_CONSTANTS = {"True": "TRUE", "False": "FALSE", "None": "NULL", "nan": "NaN", "inf": "Inf"}

_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_SCALAR = r"(?:True|False|None|nan|inf|\d+\.0)(?!\w|\.\w)"
# A value follows "not " or "=": a scalar, or a list or dictionary up to its last bracket.
_VALUE = rf"(?:(?<=not )|(?<==))(?:-?{_SCALAR}|\[.*\]|\{{.*\}})"
_PHRASE = rf"(?<![\w/\\])(?:{'|'.join(map(re.escape, _PHRASES))})(?![\w/\\]|\.\w)"
_MESSAGE_PATTERN = re.compile(f"{_QUOTED}|(?P<value>{_VALUE})|(?P<phrase>{_PHRASE})")
_TOKEN_PATTERN = re.compile(rf"{_QUOTED}|(?P<token>(?<![\w.]){_SCALAR}|[][{{}}:])")
_TOKENS = _CONSTANTS | {"[": "c(", "]": ")", "{": "list(", "}": ")", ":": " ="}


def translate_message(message: str) -> str:
    """`message` with R's literals and function names. Quoted text is the user's, and is kept."""
    return _MESSAGE_PATTERN.sub(_translate_match, message)


def _translate_match(match: re.Match[str]) -> str:
    if match["value"]:
        return _TOKEN_PATTERN.sub(_translate_token, match["value"])
    return _PHRASES[match["phrase"]] if match["phrase"] else match[0]


def _translate_token(match: re.Match[str]) -> str:
    token = match["token"]
    return _TOKENS.get(token, token.removesuffix(".0")) if token else match[0]
