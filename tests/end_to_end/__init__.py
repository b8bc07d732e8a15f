"""Tests of the whole product: docs, package, fault benchmark, and users' own programs."""
