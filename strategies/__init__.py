"""Generating the cases for an entry, and shrinking one that fails.

A recipe describes a case in a few numbers, and `build` turns it into arrays.

What is valid   valid/
Recipes         recipe.py; levels.py lists those of one test; coverage.py classifies them
  directed      factors/ has what can vary, and crossings/ the combinations that a test must have
  drawn         drawn.py, which has the Hypothesis strategies; nearby.py, for the search
  pooled        pool.py, for backends that compile for each shape
Arrays          arrays/
Every input     sweep.py
Shrinking       shrinking/
"""

from opcert.strategies.drawn import calls

__all__ = ["calls"]
