from pathlib import Path

import pytest

import stbridge as sb
from stbridge.cli import main
from stbridge.cli.flag_hints import append_flag_hint

DESTINATIONS = ["domains", "seed", "sample_key", "bin_size", "layer", "table"]


@pytest.mark.parametrize("directory", ["bin_size", "n_domains", "my data/sample_key"])
def test_a_path_that_contains_an_option_name_is_unchanged(tmp_path, monkeypatch, capsys, directory):
    monkeypatch.chdir(tmp_path)
    path = Path(directory, "counts.csv")
    path.parent.mkdir(parents=True)
    sb.simulate(200, 20, 2).to_df().to_csv(path)
    with pytest.raises(sb.InputError) as error:
        sb.read(path)
    assert str(path) in str(error.value)
    assert main(["run", str(path), "-o", "out"]) == 1
    assert capsys.readouterr().err == f"stbridge: {error.value} (coordinates is --coordinates.)\n"


@pytest.mark.parametrize(
    ("message", "expected_hint"),
    [
        ("Set sample_key.", "sample_key is --sample-key"),
        ("Each spot's sample_key isn't set; sample_key='a'.", "sample_key is --sample-key"),
        ("n_domains and random_state differ.", "n_domains is --domains; random_state is --seed"),
        ("X looks like counts: set layer to 'X'.", "layer is --layer"),
        ("layer='bin_size' does not exist.", "layer is --layer"),
        ("Set table to one of those in bin_size/a.zarr: 'a'.", "table is --table"),
    ],
)
def test_the_hint_names_the_flag_of_each_option(message, expected_hint):
    assert append_flag_hint(message, DESTINATIONS) == f"{message} ({expected_hint}.)"


@pytest.mark.parametrize(
    "message",
    [
        "Cannot read bin_size/counts.csv, data/bin_size or bin_size.csv.",
        r"Cannot read C:\bin_size\counts.csv.",
        """The columns are 'bin_size' and "donor's sample_key".""",
        "The layer is not a table.",
        "--layer='a' is invalid.",
        "n_epochs has no flag in this subcommand.",
    ],
)
def test_paths_values_and_ordinary_words_get_no_hint(message):
    assert append_flag_hint(message, DESTINATIONS) == message
