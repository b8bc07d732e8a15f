"""Quantisation: scaling floats into a narrow dtype, alone or after a norm."""
