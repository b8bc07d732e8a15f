"""The messages between opcert and a backend's process, as docs/reference/protocol.md gives them.

cbor.py           the encoding of a message
frames.py         the greeting, and the length and checksum around each message
calls.py          entries, cases and outcomes as plain data
short_forms.py    shorter forms of calls and outcomes, for opcert's own child
shared_memory.py  how tensors cross if both processes are on one machine
serving.py        the loop that answers requests, in opcert's child and in the Python runner
"""
