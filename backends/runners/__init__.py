"""The two runners, which serve a backend on the far side of a command.

launcher.py  the Python runner, which serves any backend with the loop of ../protocol/serving.py
c/           the C runner, which serves a shared library where there is no Python
files.py     joins each into the one file that a user gets

The Python runner carries the packages `backends` and `specs`, so these must run on Python 3.9 and
NumPy 1.23.
"""
