"""Tests of conformance/. Each folder is for the source folder of its name."""
