"""The self-contained HTML report of a run.

To add a section, write a function from `RunResults` to `ReportSection` and list it in
`sections.SECTION_BUILDERS`.
"""

import html
import re
from importlib.resources import files

import pandas as pd
from jinja2 import Environment, StrictUndefined

from .._version import __version__
from .assets import hash_scripts, read_assets
from .collection import collect_results
from .components import Table
from .run_results import RunResults
from .sections import SECTION_BUILDERS, format_summary
from .terminology import replace_spot_with_cell
from .viewer import pack_map_data, read_map_scripts

__all__ = ["RunResults", "collect_results", "format_summary", "render_report"]

MAX_REPORT_BYTES = 24_000_000


def render_report(results: RunResults) -> str:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["prose"] = replace_spot_with_cell if results.unit.is_cell else str
    environment.filters["raw_rows"] = _list_raw_rows
    scripts = [*read_assets("static", ".js"), *read_map_scripts()]
    template = environment.from_string(files(__name__).joinpath("page.html").read_text("utf-8"))
    page = template.render(
        title=results.title,
        is_cell=results.unit.is_cell,
        version=__version__,
        map_markup="".join(read_assets("viewer", ".html")),
        styles=[*read_assets("viewer", ".css"), *read_assets("static", ".css")],
        scripts=scripts,
        script_hashes=hash_scripts(scripts),
        summary=format_summary(results),
        sections=[section for build in SECTION_BUILDERS if (section := build(results))],
    )
    # The map's data comes last, since it gets the bytes that the rest of the page leaves.
    table_genes = map(html.unescape, re.findall(r'data-gene="([^"]*)"', page))
    data = pack_map_data(results, table_genes, MAX_REPORT_BYTES - len(page.encode()))
    body, end_tag, tail = page.rpartition("</body>")
    return f'{body}<script type="application/json" id="map-data">{data}</script>\n{end_tag}{tail}'


def _list_raw_rows(table: Table) -> list[tuple[str, ...]]:
    """The unrounded value of each cell, for sorting. A missing value is an empty string."""
    columns = (["" if pd.isna(value) else str(value) for value in c.values] for c in table.columns)
    return list(zip(*columns, strict=True))
