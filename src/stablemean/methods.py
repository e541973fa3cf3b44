"""The named methods as objects, for `robust_mean(X, method=...)` with settings of their own."""

from stablemean._methods.convex import Convex
from stablemean._methods.descent import GradientDescent
from stablemean._methods.lecture import Filter
from stablemean._methods.que import Que
from stablemean._methods.universal import UniversalFilter

__all__ = ["Convex", "Filter", "GradientDescent", "Que", "UniversalFilter"]
