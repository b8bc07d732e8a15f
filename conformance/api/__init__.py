"""What is behind the public functions of `opcert.conformance`, which users call from their tests.

call.py           `check`: judging one call that the user made
kernel.py         `check_kernel`: a check whose kernel and reference are objects of this process
shared_folder.py  the reports of many calls of `check_kernel` in one folder
example.py        `replay_example`
"""
