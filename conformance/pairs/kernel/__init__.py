"""What runs in the kernel's process.

backend.py    the kernel as a backend
triton.py     all that is set up around a call, for Triton kernels
reach.py      what those do at the largest sizes of a check, found by thin calls
thin_call.py  a call at sizes too large to interpret, with a few programs of each launch
untouched.py  the tensors of such a call, which take no memory
forking.py    the process in which such calls are made
trial.py      a KernelBench solution beside its problem, to learn what it was written for
"""
