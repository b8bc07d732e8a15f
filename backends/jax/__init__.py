"""The `jax` backend. operators/ maps each operator to JAX; waivers/ has its known faults."""

from opcert.backends.jax.backend import JaxBackend

__all__ = ["JaxBackend"]
