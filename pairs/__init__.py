"""A kernel and the PyTorch function that it should match, as an entry, an operator and a backend.

inputs/         which tensors the two take, as --inputs says it
inference/      the same, from examples or from a KernelBench problem
functions.py    finding a function or a module, and calling it as a list of tensors in and out
problem.py      a KernelBench problem, whose sizes are constants of its file
loading.py      a solution to one; global_names.py finds what it takes from the problem's file
reference.py    the reference function: its steps for each case, and what it is found to take
domain.py       the shapes and values of its cases; cost.py says how much work a shape is
declaration.py  its operator and entries
backend.py      the kernel as a backend; matching.py gives a module the reference's parameters
poison.py       NaN in the memory that a kernel allocates, to show what it leaves unwritten
trial.py        a KernelBench solution beside its problem, to learn what it was written for
"""
