"""How many workers the devices of a run get."""

from opcert.conformance.settings.loading import Settings


def workers_for(settings: Settings, asked: int) -> int:
    """A worker for each device, and no more than a device should bear."""
    devices = settings.device or ("cpu",)
    on_cpu = all(device.partition(":")[0] == "cpu" for device in devices)
    each = settings.workers_per_device or (None if on_cpu else 1)
    workers = max(asked, len(devices))
    return min(workers, each * len(devices)) if each else workers
