"""Tests of the functions that a user's own tests call."""
