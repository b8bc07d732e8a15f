"""Tests of the commands, and of the same runs under pytest."""
