"""Tests of running a plan: cases, budgets, searches and workers."""
