"""Tests of how bad a finding is, and which allowance would excuse it."""
