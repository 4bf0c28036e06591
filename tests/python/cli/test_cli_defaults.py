"""The defaults and choices of the command line agree with those of the public functions.

`--help` must not import NumPy, so it cannot read them from the signatures.
"""

import inspect
import re
from annotationlib import Format
from argparse import ArgumentParser
from typing import Literal, TypeAliasType, get_args, get_origin

import pytest

import stbridge as sb
from stbridge.cli import demo, run, sweep
from stbridge.cli.flag_hints import FLAG_DESTINATIONS

# What None resolves to for an input that holds no earlier result.
RECORDED_DEFAULTS = {"layer": "X", "spatial_key": "spatial"}


def get_actions(command):
    parser = ArgumentParser()
    command.configure_parser(parser)
    return {action.dest: action for action in parser._actions}


def get_parameters(function):
    return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters


def parse_help_default(action):
    """Return the default that the help text states as a single word, or None."""
    match = re.search(r"\(default: (\w+)\)|(\w+) \(the default\)", action.help)
    return match and (match[1] or match[2])


def parse_help_choices(action):
    choices = action.help.replace(" (the default)", "").rpartition(": ")[2]
    return set(re.split(", | or ", choices))


def get_literal_choices(annotation):
    if isinstance(annotation, TypeAliasType):
        return get_literal_choices(annotation.__value__)
    if get_origin(annotation) is Literal:
        return set(get_args(annotation))
    return set().union(*map(get_literal_choices, get_args(annotation)))


def assert_choices_agree(name, function, *arguments):
    """Compare the help with the choices that `function` accepts, and with its `Literal` if any."""
    help_choices = parse_help_choices(get_actions(run)[name])
    with pytest.raises(sb.InputError, match="must be one of") as error:
        function(*arguments, **{name: "invalid"})
    assert help_choices == set(re.findall(r"'(\w+)'", str(error.value))) - {"invalid"}
    if parameter := get_parameters(function).get(name):
        assert get_literal_choices(parameter.annotation) in (set(), help_choices)


@pytest.mark.parametrize(
    ("command", "function", "expected_names"),
    [
        (run, sb.find_domains, {"n_domains", "method", "cluster", "key_added", "random_state"}),
        (run, sb.find_svgs, {"covariates", "layer", "spatial_key"}),
        (run, sb.read, {"coordinates", "table", "backed"}),
        (sweep, sb.seed_sweep, {"seeds", "truth", "n_domains", "spatial_key", "allow_fractional"}),
        (demo, sb.simulate, {"random_state"}),
    ],
    ids=["run-find_domains", "run-find_svgs", "run-read", "sweep", "demo"],
)
def test_defaults_agree(command, function, expected_names):
    actions, compared_names = get_actions(command), set()
    for name, parameter in get_parameters(function).items():
        action = actions.get(FLAG_DESTINATIONS.get(name, name))
        # --key-added names the domains alone, and the default bin size depends on the format.
        if not action or (function, name) in [(sb.find_svgs, "key_added"), (sb.read, "bin_size")]:
            continue
        compared_names.add(name)
        if command is not run or action.default is not None:  # `run` does not forward None
            assert action.default == parameter.default, name
        help_default = parse_help_default(action)
        if parameter.default is None:
            # `recipe` may be None here; it is compared with the models below.
            assert name == "recipe" or help_default in (None, RECORDED_DEFAULTS.get(name)), name
        elif help_default is not None:
            assert help_default == str(parameter.default), name
    assert compared_names >= expected_names


def test_the_help_states_the_main_defaults():
    actions = get_actions(run)
    assert all(parse_help_default(actions[name]) for name in ("method", "seed", "key_added"))


@pytest.mark.parametrize("name", ["method", "cluster"])
def test_domain_choices_agree(name):
    assert_choices_agree(name, sb.find_domains, sb.simulate(200, 20, 2), 2)


@pytest.mark.slow
@pytest.mark.torch
@pytest.mark.parametrize("model_name", ["StaR", "Spot2vector"])
def test_recipe_choices_and_default_agree(model_name):
    pytest.importorskip("torch")
    model_class = getattr(sb, model_name)
    assert_choices_agree("recipe", model_class)
    assert parse_help_default(get_actions(run)["recipe"]) == model_class().options["recipe"]
