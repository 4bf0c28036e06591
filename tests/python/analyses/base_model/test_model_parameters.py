"""The models' public signatures agree with their parameter dataclasses."""

from dataclasses import fields
from inspect import signature

import numpy as np
import pytest

import stbridge as sb
from stbridge.analyses.graph_models.parameters import Spot2vectorParameters
from stbridge.analyses.graph_models.star_parameters import StarParameters
from stbridge.analyses.scviva.parameters import DifferentialExpressionParameters, ScvivaParameters
from stbridge.analyses.visgp.parameters import VisgpParameters
from stbridge.core.neighbors import N_NEIGHBORS

MODELS = [
    (sb.StaR, StarParameters),
    (sb.Spot2vector, Spot2vectorParameters),
    (sb.VISGP, VisgpParameters),
    (sb.ScVIVA, ScvivaParameters),
]


def get_signature_defaults(function):
    return {name: parameter.default for name, parameter in signature(function).parameters.items()}


def get_field_defaults(parameter_class):
    return {field.name: field.default for field in fields(parameter_class)}


@pytest.mark.parametrize(("model_class", "parameter_class"), MODELS)
def test_constructor_defaults_equal_the_dataclass(model_class, parameter_class):
    expected = get_field_defaults(parameter_class) | {"device": "auto"}
    assert get_signature_defaults(model_class) == expected


@pytest.mark.parametrize(
    ("function", "parameter_class", "n_options"),
    [
        (sb.star_prior, StarParameters, 7),
        (sb.ScVIVA.differential_expression, DifferentialExpressionParameters, 6),
        (sb.ScVIVA.niche_de, DifferentialExpressionParameters, 9),
    ],
)
def test_function_defaults_equal_the_dataclass(function, parameter_class, n_options):
    actual, expected = get_signature_defaults(function), get_field_defaults(parameter_class)
    assert sum(name in actual and actual[name] == expected[name] for name in expected) == n_options


def test_default_graphs_equal_that_of_find_domains():
    assert StarParameters.n_neighbors == DifferentialExpressionParameters.n_neighbors == N_NEIGHBORS


@pytest.mark.torch
@pytest.mark.parametrize(("model_class", "parameter_class"), MODELS)
def test_only_explicit_options_override_the_recipe(model_class, parameter_class):
    defaults = get_field_defaults(parameter_class)
    for name, published in parameter_class.PUBLISHED_DEFAULTS.items():
        assert model_class(recipe="published").options.get(name) == published
        assert model_class(recipe="published", **{name: None}).options.get(name) == published
        if (default := defaults[name]) is not None:
            assert model_class(recipe="published", **{name: default}).options[name] == default


@pytest.mark.parametrize(
    ("model_class", "options", "message"),
    [
        (sb.StaR, {"n_neighbors": 6, "radius": 1}, "n_neighbors cannot be used with radius"),
        (sb.StaR, {"prior": False, "alpha": 0.5}, "alpha cannot be used"),
        (sb.StaR, {"n_latent": 1}, "n_latent must be at least 2"),
        (sb.StaR, {"recipe": "slow"}, "recipe must be one of"),
        (sb.Spot2vector, {"mix": 2}, "mix must be a number from 0 to 1"),
        (sb.Spot2vector, {"genes_per_step": 0}, "genes_per_step must be at least 1"),
        (sb.VISGP, {"n_inducing": 1001}, "n_inducing must be at most 1,000"),
        (sb.VISGP, {"learn_inducing": "no"}, "learn_inducing must be true or false"),
        (sb.ScVIVA, {"train_share": 0.05}, "train_share must be a number from 0.1 to 1"),
    ],
)
def test_invalid_options_raise(model_class, options, message):
    with pytest.raises(sb.InputError, match=message):
        model_class(**options)


def test_delta_and_fdr_are_validated_elementwise():
    parameters = DifferentialExpressionParameters(delta=np.array([1, 2]), fdr=np.float64(0.1))
    assert (parameters.delta, parameters.fdr) == ([1.0, 2.0], [0.1])
    with pytest.raises(sb.InputError, match="fdr must be a number from 0 to 1"):
        DifferentialExpressionParameters(fdr=[0.1, 2])
