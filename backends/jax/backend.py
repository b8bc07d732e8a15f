"""JAX's own operators, which XLA compiles once for each shape."""

import os
import re
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from opcert.backends.base import Backend, Unsupported
from opcert.backends.jax.operators import OPERATORS
from opcert.backends.mapping import wanted
from opcert.specs.call import Call
from opcert.specs.entry import Entry

#: How JAX says that an operator is not defined for a dtype.
_NO_KERNEL = re.compile(r"does not accept dtype")


class JaxBackend(Backend):
    name = "jax"
    #: Identifies the entry and dtypes of the latest call. JAX's caches are cleared when it changes.
    _kernel: object = None

    def open(self, device: str | None, options: Mapping[str, str]) -> None:
        jax.config.update("jax_enable_x64", True)  # or else int64 silently becomes int32
        # JAX would take three quarters of a GPU's memory, and leave none for a second worker.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        platform, _, index = (device or "").partition(":")
        index = index or "0"
        devices = {str(i): found for i, found in enumerate(jax.devices(platform or None))}
        if index not in devices:
            raise ValueError(f"there is no {device}: JAX sees {len(devices)} of that kind")
        self.device = devices[index]
        self._label = f"{self.device.platform}:{index}"
        # The most shapes in one test, since each is compiled separately.
        self.shape_pool = int(options.get("shape_pool", 32))
        if self.device.platform == "cpu":
            # XLA computes with the CPU's flush-to-zero on. float16 escapes it, because it is
            # widened to float32, where its subnormals are normal.
            self.flushes_subnormals = ("bfloat16", "float32", "double")

    def describe(self) -> dict[str, str]:
        return {"device": self._label, "hardware": self.device.device_kind, "jax": jax.__version__}

    def supports(self, entry: Entry) -> bool:
        return entry.op in OPERATORS

    def run(self, call: Call) -> Any:
        if call.entry.kernel != self._kernel:
            self._kernel = call.entry.kernel
            jax.clear_caches()  # each shape holds over a megabyte, and the next entry has its own
        operator = OPERATORS[call.op]
        arguments = operator.arguments(call, lambda array: jax.device_put(array, self.device))
        attrs = operator.keywords(call, np.dtype)
        try:
            with jax.default_device(self.device):
                results = operator.function(*arguments, **attrs)
        except TypeError as error:
            if _NO_KERNEL.search(str(error)):
                raise Unsupported(f"JAX: {error}") from None
            raise
        results = results if isinstance(results, (list, tuple)) else [results]
        return [np.array(result) for result in wanted(call, results)]
