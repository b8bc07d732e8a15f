"""Running a backend in a child process, where a crash or a hang cannot harm the run.

session.py sends each request and applies the time limits, and child.py answers. supervisor.py is
the process between them, which forks and kills the child. Inputs cross in shared_memory.py, and
outcomes in journal.py.
"""
