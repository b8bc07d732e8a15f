"""A KernelBench problem as the reference, and a solution to it as the kernel.

problem.py       the problem, whose sizes are constants of its file
solution.py      the solution, built for the sizes of each case
global_names.py  which of the problem's globals a solution reads
"""
