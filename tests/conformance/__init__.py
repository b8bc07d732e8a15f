"""Tests of whole runs: settings, waivers, workers, shards, sweeps and the facts of a failure."""
