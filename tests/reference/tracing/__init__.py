"""The tests of reference/tracing/."""
