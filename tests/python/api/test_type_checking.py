"""mypy sees the signatures of the public names, although they are imported lazily."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import stbridge

USER_SCRIPT = """\
import stbridge

adata = stbridge.simulate(300, 40, n_domains=3)
stbridge.find_domains(adata, 3)
stbridge.pl.domains(adata)
stbridge.find_domians(adata, 3)
stbridge.find_domains(adata, n_domains=[3])
"""


@pytest.mark.slow
def test_mypy_rejects_a_misspelled_name_and_a_wrong_argument_type(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "script.py").write_text(USER_SCRIPT)
    # Third-party libraries are not analyzed: they take most of the time, and no error needs them.
    flags = ["--no-site-packages", "--follow-imports=silent", "--config-file=", "--output=json"]
    process = subprocess.run(
        [sys.executable, "-m", "mypy", *flags, "script.py"],
        cwd=tmp_path,
        env=os.environ | {"MYPYPATH": str(Path(stbridge.__file__).parents[1]), "PYTHONPATH": ""},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 1, process.stdout + process.stderr
    messages = map(json.loads, process.stdout.splitlines())
    errors = {m["line"]: m for m in messages if m["severity"] == "error"}
    assert errors.keys() == {6, 7}, process.stdout
    assert errors[6]["code"] == "attr-defined" and "find_domians" in errors[6]["message"]
    assert errors[7]["code"] in ("arg-type", "call-overload")
