"""Tests of the report formats, of stored examples and of `opcert diff`."""
