"""Tests of the operators against independent oracles, with one file for each family."""
