"""Which calls are valid for an entry.

An operator's *shape family* turns one *main shape* into a *form*, which has the shape of each
input. On the way it asks questions, such as which axis to reduce. The entry may then refuse the
form, since a spec file can fix ranks, sizes and attributes.

space.py        `Space`: the operator's domain, narrowed by the entry and the backend
choices.py      the family's questions, and the answers that they were given
constraints.py  what the entry demands of a form, and how far a form is from that
fitting.py      the search for forms that meet those demands
defaults.py     entries for a user's operator that no spec file lists
"""
