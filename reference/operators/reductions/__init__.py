"""Operators along rows: reductions (over_axes.py), scans and dots (sums.py), sorts (order.py)."""
