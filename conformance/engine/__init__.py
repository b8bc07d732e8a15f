"""Running one test in a worker. Start with run_test.py.

run_test.py  the path from an entry to a result
running.py   a test's cases in order: it builds, runs, judges and counts each
required.py  those without which a pass would be no evidence
cases.py     a test's generated cases, which are shared between backends
queue.py     the order in which they run, in batches
budget.py    budgets of time and of work, and budget_queue.py the order of cases under one
giving_up.py when a test that has failed stops looking for more
tally.py     counting the cases, elements and errors
message.py   what a worker sends back about a test
replay.py    running a stored example again
against.py   comparing two backends, for --against
sweep.py     running a sweep in place of the usual cases
"""
