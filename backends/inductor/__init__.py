"""The `inductor` backend: the operators of the `torch` backend, through torch.compile.

backend.py   the backend class
waivers/     Inductor's known faults
"""

from opcert.backends.inductor.backend import InductorBackend

__all__ = ["InductorBackend"]
