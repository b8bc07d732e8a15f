"""Elementwise operators of one tensor, in modules named after what they compute."""
