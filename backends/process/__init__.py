"""Running a backend in another process, where a crash or a hang cannot harm the run.

supervisor.py     the process between a worker and its child, which forks and kills the child
handle.py         the worker's handle on a supervisor
supervised.py     what both sessions share: requests, time limits, crashes and closing

session.py        the session whose child imports the backend, and child.py that child
shared_memory.py  how its inputs cross, and journal.py its outcomes
compilers.py      whether a child that has not answered is building a kernel

command.py        the session whose child becomes a command, which starts a runner
link.py           the pipes to that command
replies.py        checking what a runner says
"""
