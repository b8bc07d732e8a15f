"""A session is opcert's handle on a running backend.

base.py        `Session`, and the `BackendSpec` that says which backend it starts
in_process.py  the session for a backend in this process; ../process/ has the usual sessions
masking.py     a session that hides secrets in what its backend says
shielding.py   keeping a backend in the judge's own process from changing the verdict

loading.py     from what the user typed to a backend
user_files.py  running a user's files so that each imports from its own folder
calling.py     running a case on a backend, and turning what it returns or raises into an outcome
declaring.py   checking what a backend declares about itself
host.py        the name of this machine's processor
"""
