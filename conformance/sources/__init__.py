"""Where tests come from. The engine knows a source only by its interface.

source.py      `Source`, the interface, with the `Policy` under which its tests run
spec_files.py  the entries of spec files, judged by declared operators
pair.py        a kernel and its PyTorch reference, which ../pairs/ makes into entries
trials.py      trying such a kernel first, to learn what it was written for
stored.py      refusing a stored example that its operator cannot judge
choice.py      the source that the settings ask for
"""
