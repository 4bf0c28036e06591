import pytest

from stbridge.core.validation import format_install_hint
from stbridge.r_adapter.messages import translate_message


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("n must be a whole number, not True.", "n must be a whole number, not TRUE."),
        ("swa must be true or false, not 1.0.", "swa must be TRUE or FALSE, not 1."),
        ("key=-10.0 is invalid", "key=-10 is invalid"),
        ("not [1.0, 1.05, None, 'True'].", "not c(1, 1.05, NULL, 'True')."),
        ("not {'a': False}.", "not list('a' = FALSE)."),
        ("Use map_query.", "Use mapQuery()."),
    ],
)
def test_literals_and_names_are_translated(message, expected):
    assert translate_message(message) == expected


@pytest.mark.parametrize(
    "message",
    ["None of the 3 pairs", "not 'not True'.", "not 1.05.", "/data/find_svgs/a", "not information"],
)
def test_other_text_is_unchanged(message):
    assert translate_message(message) == message


def test_install_hint_needs_no_source_directory():
    actual = translate_message(f"StaR needs torch: {format_install_hint('models')}")
    assert actual.startswith("StaR needs torch: install it in the Python that reticulate::")
