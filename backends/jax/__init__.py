"""The `jax` backend: JAX's own operators.

backend.py    the backend class
operators.py  each operator as a call to JAX
waivers/      JAX's known faults
"""

from opcert.backends.jax.backend import JaxBackend

__all__ = ["JaxBackend"]
