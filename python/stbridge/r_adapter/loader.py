"""Run by the R package, to check a Python and load the sources that the R package shipped with.

It needs only the standard library, and must run in a Python that is too old for the rest.
As a script, it fails unless its arguments are installed.
"""


# reticulate runs this file with separate locals, so each function does its own imports.
def find_unmet_requirements(requirements: list[str]) -> list[str]:
    """The requirements, each `name`, `name>=version` or `name>=version,<limit`, that are unmet.

    The name `Python` stands for the interpreter.
    """
    import platform
    import re
    from importlib import metadata

    def parse_version(version: str) -> list[int]:
        return [int(number) for number in re.findall(r"\d+", version)]

    unmet = []
    for requirement in requirements:
        lower_bound, _, limit = requirement.partition(",<")
        name, _, min_version = lower_bound.partition(">=")
        try:
            installed = platform.python_version() if name == "Python" else metadata.version(name)
            version = parse_version(installed)
            if version < parse_version(min_version) or (limit and version >= parse_version(limit)):
                unmet.append(requirement)
        except metadata.PackageNotFoundError:
            unmet.append(requirement)
    return unmet


def load(package_directory: str) -> str:
    """Import the package as `stbridge_in_r`, so that no other installed copy can shadow it."""
    import sys
    from importlib import util

    name = "stbridge_in_r"
    spec = util.spec_from_file_location(name, f"{package_directory}/__init__.py")
    assert spec is not None and spec.loader is not None
    if name not in sys.modules:
        sys.modules[name] = util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return name


if __name__ == "__main__":
    import sys

    if sys.argv[0].endswith("loader.py"):
        sys.exit(bool(find_unmet_requirements(sys.argv[1:])))
