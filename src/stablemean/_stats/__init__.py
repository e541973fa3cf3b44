"""Sums that add up across blocks and groups, and the intervals made from them."""
