"""Times scBSP, in the peers' environment.

usage: python -m benchmarks.svg_peer FILE. The last line printed is the seconds.
"""

import sys

import anndata

from .peers import time_scbsp

if __name__ == "__main__":
    print(f"\n{time_scbsp(anndata.read_h5ad(sys.argv[1]))}")
