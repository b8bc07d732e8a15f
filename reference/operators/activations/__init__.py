"""Activation functions, the linear units that they gate, and the gradients of both."""
