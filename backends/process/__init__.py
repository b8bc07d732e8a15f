"""Running a backend in another process, where a crash or a hang cannot harm the run.

supervised.py  the session for such a backend: its time limits, crashes and closing
child.py       that session if the process is opcert's own child
command.py     that session if the process is a command, which starts a runner

supervisor.py  the process between a worker and its child, which forks and kills the child
template.py    a process that imports a framework once, and forks the supervisors that need it
handle.py      starting both of those, and the worker's handle on a supervisor
link.py        the pipes to the child
exchange.py    the replies to one request, as they come
replies.py     checking the value of each reply
"""
