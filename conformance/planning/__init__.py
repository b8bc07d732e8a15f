"""From the settings to the list of tests. All the user's files are read and checked here.

plan.py      `Plan` and `Test`, and `make_plan`
leaders.py   the entries whose tests run cases for others
examples.py  stored examples, and the entries that they belong to
earlier.py   what a baseline says of each test
terms.py     a plan as a report records it
sessions.py  starting a backend with the settings
ahead.py     starting it early, while opcert itself is still starting
limits.py    the cases that a backend's capabilities leave out
sweep.py     the plan of `opcert sweep`
"""
