"""A pair is a kernel and the PyTorch function that it should match, which is its reference.

declaration.py  all that a check is made of, from what the user gave
reference.py    the reference: which calls it takes, and its steps for each case
operator.py     the reference as an operator, with an entry for each dtype
stored.py       fitting a stored example to those entries
inputs/         which tensors the two take, as --inputs says it
inference/      what is found out about the reference by calling it
sizes/          the shapes of the cases, what they cost, and the stated ones that are very large
calling/        finding a reference or a kernel, and calling it on the tensors of a case
modules/        parameters and buffers
kernelbench/    a KernelBench problem as the reference, and a solution as the kernel
kernel/         the kernel as a backend
effects/        what a call does besides computing values
"""
