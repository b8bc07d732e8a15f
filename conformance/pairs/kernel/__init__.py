"""What runs in the kernel's process.

backend.py  the kernel as a backend
trial.py    a KernelBench solution beside its problem, to learn what it was written for
"""
