"""Checking one kernel against a PyTorch function. It is an ordinary run, but without pytest.

run.py            the tests of a plan, one after another
in_test.py        the same for `check_kernel`, whose kernel and reference are objects
shared_folder.py  the reports of many calls of `check_kernel` in one folder
"""
