"""The array types of placement. Unless said otherwise, an array has one entry per slot of the roster."""

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

MOST_PODS = 2**31
"""No node holds more, so sums over nodes cannot overflow."""
