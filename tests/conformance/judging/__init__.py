"""Tests of comparing an outcome with what the reference accepts."""
