"""The shape of a cloud of rows, computed in whichever way is cheapest for its size."""

from stablemean._linalg.columns import CovarianceGeometry, KrylovGeometry
from stablemean._linalg.gram import GramGeometry
from stablemean._linalg.products import StandardRows
from stablemean._linalg.protocol import Geometry, Spectrum
from stablemean._linalg.standardizer import InvalidValues, Standardizer

__all__ = [
    "CovarianceGeometry",
    "Geometry",
    "GramGeometry",
    "InvalidValues",
    "KrylovGeometry",
    "Spectrum",
    "StandardRows",
    "Standardizer",
    "geometry_of",
]

MOST_COLUMNS = 1024  # A covariance is rebuilt every round; past this, Krylov steps cost less.
MOST_ROWS = 2048  # A Gram matrix is built once, so it pays for longer.
ROUGH_ROWS, ROUGH_ASPECT = 1100, 4  # Rough Krylov steps cost less than that sooner.


def geometry_of(rows: StandardRows) -> Geometry:
    """Choose the geometry for the rows' shape."""
    n, d = rows.shape
    if n < d and n <= (min(ROUGH_ROWS, d // ROUGH_ASPECT) if rows.is_rough else MOST_ROWS):
        return GramGeometry(rows)
    return (CovarianceGeometry if d <= MOST_COLUMNS else KrylovGeometry)(rows)
