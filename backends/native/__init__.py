"""Running a shared library that implements opcert.h.

backend.py       the library as a backend
library.py       loading the library and calling its functions
abi.py           opcert.h's structs and constants, for ctypes
structs.py       a case or an entry as those structs
guarded_call.py  running one case between guard pages, and reading what the memory shows
buffers.py       the tensors' memory, with guard pages and canaries
trap.py          catching an access to a guard page
"""
