"""Runs pure functions at compile time."""

import cmath
import math
from collections.abc import Callable
from typing import TypeGuard, TypeVar

import numpy as np

from graphmagic.ir import reasons
from graphmagic.ir.reasons import Unsupported

T = TypeVar("T")
_ON_NUMBERS = (abs, bin, bool, complex, divmod, float, hex, int, max, min, pow, round, sum)
_PURE_BUILTINS = (*_ON_NUMBERS, chr, format, issubclass, ord, repr, slice, sorted, str)
_PURE_MODULES = (math.__name__, cmath.__name__, "numpy.linalg", "numpy.fft")
# The rest of NumPy touches files, settings, its arguments or unwritten memory.
_PURE_IN_NUMPY = """
all allclose amax amin angle any append arange argmax argmin argpartition argsort argwhere around array array2string
array_equal array_equiv array_repr array_split array_str asanyarray asarray asarray_chkfinite ascontiguousarray
asfortranarray asmatrix astype atleast_1d atleast_2d atleast_3d average bartlett base_repr binary_repr bincount
blackman block bmat broadcast broadcast_arrays broadcast_shapes broadcast_to busday_count busday_offset busdaycalendar
can_cast choose clip column_stack common_type compress concat concatenate convolve copy corrcoef correlate
count_nonzero cov cross cumprod cumsum cumulative_prod cumulative_sum datetime_as_string datetime_data delete diag
diag_indices diag_indices_from diagflat diagonal diff digitize dot dsplit dstack dtype ediff1d einsum einsum_path
expand_dims extract eye finfo fix flatnonzero flip fliplr flipud format_float_positional format_float_scientific
fromfunction fromstring full full_like geomspace gradient hamming hanning histogram histogram2d histogram_bin_edges
histogramdd hsplit hstack i0 identity iinfo imag in1d indices inner insert interp intersect1d is_busday isclose
iscomplex iscomplexobj isdtype isfortran isin isneginf isposinf isreal isrealobj isscalar issubdtype ix_ kaiser kron
lexsort linspace logspace mask_indices matrix matrix_transpose max may_share_memory mean median meshgrid min
min_scalar_type mintypecode moveaxis nanargmax nanargmin nancumprod nancumsum nanmax nanmean nanmedian nanmin
nanpercentile nanprod nanquantile nanstd nansum nanvar ndenumerate ndim ndindex nonzero ones ones_like outer packbits
pad partition percentile permute_dims piecewise poly poly1d polyadd polyder polydiv polyfit polyint polymul polysub
polyval prod promote_types ptp quantile ravel ravel_multi_index real real_if_close repeat require reshape resize
result_type roll rollaxis roots rot90 round row_stack searchsorted select setdiff1d setxor1d shape shares_memory sinc
size sort sort_complex split squeeze stack std sum swapaxes take take_along_axis tensordot tile trace transpose
trapezoid trapz tri tril tril_indices tril_indices_from trim_zeros triu triu_indices triu_indices_from typename
union1d unique unique_all unique_counts unique_inverse unique_values unpackbits unravel_index unstack unwrap vander
var vdot vsplit vstack where zeros zeros_like
"""


class NoAttribute(Unsupported):
    """Python would raise AttributeError."""

    def __init__(self, message: object) -> None:
        super().__init__(reasons.WOULD_RAISE, message)


def is_pure(function: object) -> TypeGuard[Callable[..., object]]:
    if isinstance(function, np.ufunc) or any(function is each for each in _PURE_BUILTINS):
        return True
    module = getattr(function, "__module__", None)
    if module != "numpy":
        return module in _PURE_MODULES
    is_scalar_type = isinstance(function, type) and issubclass(function, np.generic)
    return is_scalar_type or getattr(function, "__name__", None) in _PURE_IN_NUMPY.split()


def fold(compute: Callable[[], T]) -> T:
    try:
        with np.errstate(all="raise"):
            return compute()
    except AttributeError as error:
        raise NoAttribute(error) from None
    except Exception as error:
        raise Unsupported(reasons.WOULD_RAISE, error) from None
