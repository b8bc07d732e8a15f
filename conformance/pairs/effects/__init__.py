"""What a call does besides computing values. The reference's own effect is the contract.

observing.py    calls a kernel on one case, and notes all of these
sharing.py      which results share memory with an argument, or with each other
repeating.py    further calls, which show what a kernel keeps from one call to the next
poison.py       NaN in the memory that a kernel allocates, to show what it leaves unwritten
allocations.py  the same on a device, with margins that show where it writes outside that memory
"""
