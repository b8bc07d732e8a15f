"""A pair is a kernel and the PyTorch function that it should match, which is its reference.

`opcert check` and `check_kernel` test a pair. This folder turns one into what the engine runs: an
operator, its entries and a backend. Its words are:

signature     the tensors and scalars that both functions take, and the sizes of each dimension
convention    how the flat lists of a case's inputs and outputs stand for a call of either
placeholders  tensors of ones or zeros, on which the reference is called just to learn about it
follow        to record the reference's steps and bound each. `CannotFollow` says why that failed
state         a module's parameters and buffers. Those that are *varied* are inputs of each case
extra state   state that is varied only because a call changes it, or a checkpoint would set it
stated sizes  those of the user's example tensors, or those written in a KernelBench problem
point         a size for each batch axis and each dimension, which fixes the shapes of all inputs
start         the first point at which the reference was found to run
outline       the reference's steps, recorded from shapes alone, so that any size is cheap

declaration.py  all that a check is made of, from what the user gave. Start here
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
stand_in/       a GPU that is not there, for the code around a Triton kernel
effects/        what a call does besides computing values
"""
