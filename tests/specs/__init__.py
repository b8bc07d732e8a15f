"""Tests of reading spec files."""
