"""Tests of a kernel and its reference function: their inputs, and KernelBench problems."""
