"""Tests of excusing known faults."""
