"""The parameter dataclasses of the gene analyses, and the signatures that repeat their defaults."""

import inspect
from dataclasses import fields

import anndata
import numpy as np
import pandas as pd
import pytest

import stbridge
from stbridge.analyses.enrichment.parameters import EnrichmentParameters
from stbridge.analyses.markers.parameters import MarkerParameters
from stbridge.analyses.patterns.parameters import PatternParameters
from stbridge.analyses.ripley.parameters import RipleyParameters
from stbridge.analyses.svgs.parameters import SvgParameters


@pytest.mark.parametrize(
    ("function_name", "parameter_class"),
    [
        ("enrich", EnrichmentParameters),
        ("find_markers", MarkerParameters),
        ("find_patterns", PatternParameters),
        ("find_svgs", SvgParameters),
        ("ripley", RipleyParameters),
    ],
)
def test_signature_defaults_equal_dataclass_defaults(function_name, parameter_class):
    signature = inspect.signature(getattr(stbridge, function_name))
    expected = {field.name: field.default for field in fields(parameter_class)}
    assert {name: signature.parameters[name].default for name in expected} == expected


@pytest.mark.parametrize(
    ("parameter_class", "options", "message"),
    [
        (EnrichmentParameters, {"min_size": 0}, "min_size must be at least 1"),
        (EnrichmentParameters, {"min_size": 9, "max_size": 8}, "max_size must be at least 9"),
        (PatternParameters, {"n_patterns": 51}, "n_patterns must be at most 50"),
        (RipleyParameters, {"max_radius": 0}, "max_radius must be at least 1"),
        (RipleyParameters, {"min_peak": 0.5}, "min_peak must be a fraction"),
        (SvgParameters, {"test": "exact"}, "test must be one of"),
        (SvgParameters, {"test": "published", "kernel": "linear"}, "kernel must be one of"),
        (SvgParameters, {"kernel": "rbf"}, "kernel cannot be used"),
    ],
)
def test_invalid_values_raise(parameter_class, options, message):
    with pytest.raises(stbridge.InputError, match=message):
        parameter_class(**options)


def test_published_test_defaults_to_the_rbf_kernel():
    assert SvgParameters(test="published").kernel == "rbf"


def test_path_and_anndata_inputs_give_equal_results(tmp_path):
    path = tmp_path / "sample.h5ad"
    stbridge.simulate(300, 40, 3).write_h5ad(path)
    adata = anndata.read_h5ad(path)
    expected_markers = stbridge.find_markers(adata, "annotation")
    pd.testing.assert_frame_equal(stbridge.find_markers(str(path), "annotation"), expected_markers)
    assert stbridge.find_svgs(adata) is None
    for copy in (False, True):
        annotated = stbridge.find_svgs(path, copy=copy)
        np.testing.assert_allclose(annotated.var["svg_pvalue"], adata.var["svg_pvalue"])
