"""Running a backend in a child process, where a crash or a hang cannot harm the run.

session.py        the worker's side: it sends each call, and applies the time limits
child.py          the child's side: it answers each request
supervisor.py     the process between them, which forks the child and kills it
shared_memory.py  the memory through which arrays cross
"""
