"""Encodes arrays as base64 of raw DEFLATE streams, which `scripts/data.js` decodes."""

import base64
import json
import zlib
from collections.abc import Iterable

import numpy as np

_TYPE_CODES = {np.dtype(f"<{code}"): code for code in "BHIf"}


def pack_array(values: np.ndarray) -> str:
    """The type code of `values` (B, H, I or f), followed by their little-endian bytes."""
    # Numbers have runs but few longer repeats, and a small window is faster to set up.
    compressor = zlib.compressobj(wbits=-9, memLevel=6, strategy=zlib.Z_RLE)
    data = compressor.compress(values.tobytes()) + compressor.flush()
    return _TYPE_CODES[values.dtype] + base64.b64encode(data).decode()


def pack_integers(values: np.ndarray) -> str:
    """Pack non-negative integers in the smallest type that holds them."""
    return pack_array(values.astype(np.min_scalar_type(int(values.max(initial=0)))))


def pack_strings(values: Iterable[object]) -> str:
    text = json.dumps(list(map(str, values)))
    return base64.b64encode(zlib.compress(text.encode(), 3, wbits=-zlib.MAX_WBITS)).decode()
