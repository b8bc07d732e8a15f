"""A session is opcert's handle on a running backend. base.py has `Session` and `BackendSpec`.

in_process.py is the session for a backend in this process, and ../process/ has the usual one.
Either way, loading.py imports the backend and calling.py runs each case on it. host.py names the
machine, and masking.py keeps secrets out of what a backend says. user_files.py has each of a
user's files import from its own folder. shielding.py keeps a backend in the judge's own process
from changing the verdict.
"""
