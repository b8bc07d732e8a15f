"""Tests of grouping failures, stating their facts, and finding regressions."""
