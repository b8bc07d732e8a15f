"""What opcert finds out about a reference by calling it.

signatures.py  its signature: from --inputs, or else from one of the next two
examples.py    a signature from the arguments of one call
problems.py    a signature from a KernelBench problem
limits.py      which sizes each dimension of those may have
start.py       a first set of sizes that the reference takes
outputs.py     what it returns, what it changes, and which inputs get gradients
"""
