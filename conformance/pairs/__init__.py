"""A pair is a kernel and the PyTorch function that it should match, which is its reference.

declaration.py  the pair as an operator, with an entry for each dtype
reference.py    the reference: which calls it takes, and its steps for each case
stored.py       fitting a stored example to those entries
inputs/         which tensors the two take, as --inputs says it
inference/      the same, from examples or from a KernelBench problem
sizes/          the shapes of the cases, what they cost, and the stated ones that are very large
calling/        finding a reference or a kernel, and calling it on the tensors of a case
modules/        parameters and buffers
kernelbench/    a KernelBench problem as the reference, and a solution as the kernel
kernel/         the kernel as a backend
effects/        what a call does besides computing values
"""
