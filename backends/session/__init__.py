"""A session is opcert's handle on a running backend.

base.py        `Session`, and the `BackendSpec` that says how to start one
in_process.py  the session for a backend in this process; ../process/ has the usual one
calling.py     calling a backend's methods, and turning what happens into an `Outcome`
loading.py     importing the backend that the user named
"""
