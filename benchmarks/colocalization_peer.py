"""Times squidpy's nhood_enrichment, in the peers' environment.

usage: python -m benchmarks.colocalization_peer FILE. The last line printed is the seconds.
"""

import sys

import anndata
import squidpy

from .timing import measure_seconds

if __name__ == "__main__":
    adata = anndata.read_h5ad(sys.argv[1])
    squidpy.gr.spatial_neighbors(adata, coord_type="generic")
    squidpy.gr.nhood_enrichment(adata, "types", n_perms=2)  # compiles its kernel
    print(measure_seconds(lambda: squidpy.gr.nhood_enrichment(adata, "types"), 1))
