"""What the R package learns about a Python before it loads its sources there."""

import sys
from importlib.metadata import version

from stbridge.r_adapter.loader import find_unmet_requirements


def test_only_unmet_requirements_are_listed():
    major, minor = sys.version_info[:2]
    met = [f"Python>={major}.{minor}", "Python>=3.9", f"numpy>={version('numpy')}", "scipy>=1,<100"]
    unmet = [f"Python>={major}.{minor + 1}", "numpy>=100", "numpy>=1,<2", "no-such-package"]
    assert find_unmet_requirements(met + unmet) == unmet
