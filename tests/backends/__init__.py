"""Tests of the built-in backends, and of isolating a backend in a child process."""
