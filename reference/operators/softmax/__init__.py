"""Softmax, its logarithm and their gradients, and the losses that are built on them."""
