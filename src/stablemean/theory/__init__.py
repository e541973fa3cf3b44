"""The statements of the source texts, as functions: certificates, stability and rates.

Numbers such as Prop. 1.5 refer to Diakonikolas, Kane and Pensia (2020), and "the lecture" to
"Filtering from spectral signatures" (2019).
"""

from stablemean.theory._certificates import (
    Certificate,
    any_weights_bound,
    safe_steps_bound,
    spectral_signature_bound,
    stable_bound,
)
from stablemean.theory._rates import (
    bounded_covariance_rate,
    bounded_moment_rate,
    median_of_means_rate,
    stability_rate,
    subgaussian_reference,
)
from stablemean.theory._stability import (
    Stability,
    stability,
    stability_from_covariance,
    stability_from_moments,
)
from stablemean.theory._subset import StableSubset, bucket_means, stable_subset

__all__ = [
    "Certificate",
    "Stability",
    "StableSubset",
    "any_weights_bound",
    "bounded_covariance_rate",
    "bounded_moment_rate",
    "bucket_means",
    "median_of_means_rate",
    "safe_steps_bound",
    "spectral_signature_bound",
    "stability",
    "stability_from_covariance",
    "stability_from_moments",
    "stability_rate",
    "stable_bound",
    "stable_subset",
    "subgaussian_reference",
]
