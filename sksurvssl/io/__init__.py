"""Reading scans and tables, and caching what is computed from scans.

`MAX_VOXELS` and `clear_cache` are for users. The other names serve the rest of the package.
"""

from sksurvssl.io._cache import cached, clear_cache
from sksurvssl.io._headers import MNI, Space
from sksurvssl.io._inputs import Inputs, read_inputs
from sksurvssl.io._scans import MAX_VOXELS, SUFFIXES, Scan, Volume, is_scan, open_scan
from sksurvssl.io._threads import in_threads

__all__ = [
    "MAX_VOXELS",
    "MNI",
    "SUFFIXES",
    "Inputs",
    "Scan",
    "Space",
    "Volume",
    "cached",
    "clear_cache",
    "in_threads",
    "is_scan",
    "open_scan",
    "read_inputs",
]
