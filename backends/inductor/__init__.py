"""The `inductor` backend: torch's operators through torch.compile. waivers/ has known faults."""

from opcert.backends.inductor.backend import InductorBackend

__all__ = ["InductorBackend"]
