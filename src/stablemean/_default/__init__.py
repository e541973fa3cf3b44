"""The estimators, each written once against `Rows` and `Geometry`."""
