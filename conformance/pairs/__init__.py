"""A kernel and the PyTorch function that it should match, as an entry, an operator and a backend.

inputs/         which tensors the two take, as --inputs says it
inference/      the same, from examples or from a KernelBench problem
sizes/          the shapes of the cases, what they cost, and the stated ones that are very large
modules/        parameters and buffers
effects/        what a call does besides computing values
functions.py    finding a function or a module; loading.py does so for a KernelBench solution,
                with global_names.py to say which of its problem's globals it reads
convention.py   calling either as a list of tensors in and out
nesting.py      the tuples, dicts and Nones that hold the tensors of a result
torch_settings.py  grad mode and the like, which a call must leave as they were
on_the_host.py  keeping a reference on the CPU, though its code names a GPU
recompiling.py  keeping a kernel from `torch.compile` out of eager mode
problem.py      a KernelBench problem, whose sizes are constants of its file
loading.py      a solution to one; global_names.py finds what it takes from the problem's file
reference.py    the reference function: its steps for each case, and what it is found to take
declaration.py  its operator and entries; stored.py fits a stored example to those
backend.py      the kernel as a backend
trial.py        a KernelBench solution beside its problem, to learn what it was written for
"""
