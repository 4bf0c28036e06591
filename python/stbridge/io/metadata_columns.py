"""Identifies the columns of a count table that are metadata and not counts."""

import re

from ..core.table_reader import TextTable
from ..core.text import normalize_column_name
from .coordinate_table import find_axis_columns
from .number_parser import MISSING_VALUES

# Matched against whole names in snake case. None is a human or mouse gene symbol.
_METADATA_PATTERNS = (
    # Quality metrics of Seurat, scanpy, scater, Giotto and Xenium.
    r"(ncount|nfeature|percent|pct|log1p|subsets|altexps)_.+",
    r"(n|nr|num|total)_?(counts?|umis?|genes?|features?|feats|reads|transcripts|expr)(_.+)?",
    r"(umi|gene|transcript|barcode|molecule|.+_probe|.+_codeword)_?counts?",
    r"umis?|counts|detected|depth|lib(rary)?_?size|size_?factors?|mito_?(ratio|percent|frac)",
    r"(s|g2m|doublet)_score|phase|predicted_.+|prediction_score_.+",
    # Experimental design and annotations.
    r"(fov|sample|section|slice|slide|library|batch|patient|donor|subject|animal|mouse|embryo"
    r"|replicate|region|roi|core|tile|run|cluster|domain|niche|layer)(_?(id|name|index|number))?",
    r"orig_ident|ident|condition|group|treatment|time_?point|age|sex|bregma|field_of_view",
    r"(.+_)?(clusters|leiden|louvain|labels?|annotation|class|cell_?type)|.+_cluster",
    r"(leiden|louvain)_.+|.+_snn_res_.+|(umap|tsne)_?[123]|(pc|pca)_\d+|unnamed:_\d+",
    # Geometry and stains.
    r"((cell|nucleus|nuclear)_?)?(area|volume|perimeter)(_um[23]?)?|nucleus_count",
    r"width|height|aspect_?ratio|eccentricity|solidity|circularity|anisotropy",
    r"(mean|max)_(?!\d+$|\(?ens).+",  # but not the gene MAX with a suffix that makes it unique
    r"in_tissue|tissue|array_(row|col)|row|col|pxl_(row|col)_in_fullres|image_?(row|col)",
    r"(center|centroid|min|global|local|spatial|pixel|coord)_?[xyz](_.+)?",
    r"[xyz]_(centroid|location|coord|global|local|slide|fov|px|um)(_.+)?",
)
_METADATA_NAME = re.compile("|".join(_METADATA_PATTERNS))
_NUMBER = re.compile(r"[-+]?[\d.,'\s]+(e[-+]?\d+)?", re.IGNORECASE)


def is_metadata_name(name: str) -> bool:
    return _METADATA_NAME.fullmatch(normalize_column_name(name)) is not None


def find_metadata_columns(table: TextTable) -> list[int]:
    """The indices of the columns that have a metadata or axis name, or text and no number."""
    axes = find_axis_columns(table.header)
    axes += ["z", "Z"] if axes else []
    return [
        index
        for index, (name, cells) in enumerate(zip(table.header, table.preview, strict=True))
        if name in axes or is_metadata_name(name) or _is_text(cells)
    ]


def _is_text(cells: tuple[str, ...]) -> bool:
    return not any(map(_NUMBER.fullmatch, cells)) and not set(cells) <= set(MISSING_VALUES)
