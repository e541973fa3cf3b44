"""The named methods as objects, for `robust_mean(X, method=...)` with settings of their own."""

from stablemean.methods._convex import Convex
from stablemean.methods._descent import GradientDescent
from stablemean.methods._lecture import Filter
from stablemean.methods._que import Que
from stablemean.methods._universal import UniversalFilter

__all__ = ["Convex", "Filter", "GradientDescent", "Que", "UniversalFilter"]
