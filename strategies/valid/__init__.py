"""Which calls are valid for an entry.

space.py        `Space`: the operator's domain, narrowed by the entry and the backend
constraints.py  what the entry fixes: its shapes, dtypes and attributes
fitting.py      finding shapes that meet those constraints
choices.py      the answers given to a domain's questions, so that they can be given again
defaults.py     the attributes that never vary
"""
