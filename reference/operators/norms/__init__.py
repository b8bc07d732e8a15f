"""Normalisation: by the root mean square, or by the mean and the variance."""
