"""The signature of `find_domains`, against its parameter classes and the trained models."""

import inspect
from dataclasses import fields
from typing import get_args

import pytest
from tissues import simulate_stripes

from stbridge import InputError, find_domains
from stbridge.analyses.domains.embeddings import METHODS, MODELS
from stbridge.analyses.domains.parameters import DomainMethod, DomainParameters
from stbridge.api.domains import DomainOptions, ModelOptions

PARAMETERS = inspect.signature(find_domains).parameters


def test_signature_defaults_match_parameters():
    for field in fields(DomainParameters):
        assert PARAMETERS[field.name].default == field.default


def test_method_choices_match_registry():
    assert list(get_args(DomainMethod.__value__)) == list(METHODS)


def test_model_options_match_models():
    option_names = {name for model in MODELS.values() for name in model.get_option_names()}
    assert ModelOptions.__optional_keys__ == option_names - set(PARAMETERS)


def test_overloads_accept_every_keyword():
    keywords = {name for name, p in PARAMETERS.items() if p.kind is p.KEYWORD_ONLY} - {"copy"}
    assert DomainOptions.__optional_keys__ == keywords | ModelOptions.__optional_keys__


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_genes": 1}, "n_genes must be at least 2"),
        ({"n_neighbors": 101}, "n_neighbors must be at most 100"),
        ({"n_epochs": 5}, "n_epochs cannot be used with method='consensus'"),
        ({"method": "prior", "alpha": 1001}, "alpha must be a number from 0 to 1000"),
        ({"method": "prior", "pool_size": 2}, "pool_size cannot be used with method='prior'"),
        ({"method": "prior", "use_rep": "spatial", "n_genes": 9}, "n_genes cannot be used"),
    ],
)
def test_invalid_method_options_raise(options, message):
    with pytest.raises(InputError, match=message):
        find_domains(simulate_stripes(side=6), **options)


@pytest.mark.parametrize("copy", [False, True])
def test_path_input_returns_annotated_adata(tmp_path, copy):
    adata = simulate_stripes(side=12)
    adata.write_h5ad(tmp_path / "input.h5ad")
    actual = find_domains(tmp_path / "input.h5ad", 3, "prior", copy=copy)
    assert find_domains(adata, 3, "prior") is None
    assert list(actual.obs["domain"]) == list(adata.obs["domain"])
