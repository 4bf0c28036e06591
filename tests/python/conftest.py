import os
import shutil
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import anndata
import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None)
settings.load_profile("quick")

CHROMIUM_NAMES = ("chromium", "chromium-browser", "google-chrome")
CHROMIUM_FLAGS = [
    "--disable-3d-apis",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@cache
def is_dependency_installed(marker_name: str) -> bool:
    if marker_name == "r":
        from stbridge.r_runtime.session import describe_missing_r

        return not describe_missing_r()
    return find_spec({"dask": "distributed"}.get(marker_name, marker_name)) is not None


@pytest.hookimpl(tryfirst=True)  # before `-m` deselects tests
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Mark every test that reads the public data or starts the browser as slow."""
    for item in items:
        if {"real", "data_dir", "browser"} & set(getattr(item, "fixturenames", ())):
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(tryfirst=True)  # before fixtures are set up
def pytest_runtest_setup(item: pytest.Item) -> None:
    """Skip a test whose marker names an optional dependency that is not installed."""
    for marker_name in ("r", "torch", "dask", "pydeseq2"):
        if item.get_closest_marker(marker_name) and not is_dependency_installed(marker_name):
            pytest.skip(f"the dependencies of the {marker_name!r} marker are not installed")


@pytest.fixture(scope="session")
def data_dir():
    """The directory of public data, which contains sections/, vendor/ and pairs/."""
    if not os.environ.get("STBRIDGE_DATA"):
        pytest.skip("STBRIDGE_DATA is not set to the directory of public data")
    return Path(os.environ["STBRIDGE_DATA"])


@pytest.fixture(scope="session")
def real(data_dir):
    """A function that reads a public dataset by name."""
    return lambda name: anndata.read_h5ad(data_dir / "sections" / f"{name}.h5ad")


@pytest.fixture(scope="module")  # playwright's event loop would conflict with Dask's
def browser():
    """Headless Chromium without WebGL. STBRIDGE_REQUIRE_BROWSER makes its absence a failure."""
    executable = next(filter(None, map(shutil.which, CHROMIUM_NAMES)), None)
    if executable is None or find_spec("playwright") is None:
        stop_test = pytest.fail if os.environ.get("STBRIDGE_REQUIRE_BROWSER") else pytest.skip
        stop_test("browser tests need playwright, and chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        instance = playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS)
        yield instance
        instance.close()


@pytest.fixture
def open_page(browser):
    """A function that opens an HTML file offline, and returns the playwright page.

    The test fails on a script error, a Content-Security-Policy violation or a network request.
    """
    context = browser.new_context(offline=True, viewport={"width": 1280, "height": 1000})
    errors = []

    def record_request(request):
        if not request.url.startswith(("file:", "data:", "blob:")):
            errors.append(request.url)

    def open_file(path):
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("request", record_request)
        page.goto(Path(path).resolve().as_uri())
        return page

    yield open_file
    context.close()
    assert errors == []
