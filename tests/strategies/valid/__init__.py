"""Tests of which calls are valid for an entry."""
