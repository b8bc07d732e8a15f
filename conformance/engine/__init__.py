"""The engine: it runs the jobs of a plan, and yields events. Start with worker.py.

A job is what one worker is given at a time: a test, or one worker's part of a sweep.

worker.py       runs jobs one after another; events.py has what it yields
run_test.py     one test, from its entry to its result
running.py      a test's cases in order: it builds, runs, judges and counts each
cases.py        a test's generated cases, which are shared between backends
required.py     the cases without which a pass would be no evidence
tuning.py       a case for each configuration of an autotuned kernel
compile_pool.py bounding the compiles of a kernel that compiles for each shape
scheduling/     the order of the other cases, and the budgets
following.py    whether a test may leave cases to its leader
giving_up.py    when a test that has failed stops looking for more
search.py       looking for a larger error near the worst one
sensitivity.py  the least relative error that a test would reject
threads.py      a worker's threads, and how Linux schedules it
tally.py        counting the cases, elements and errors
replay.py       running a stored example again
against.py      comparing two backends, for --against
sweep.py        running a sweep in place of the usual cases
"""
