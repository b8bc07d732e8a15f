"""Tests of generating cases, of shape pools and of shrinking."""
