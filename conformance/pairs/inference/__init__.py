"""Finding a reference's inputs where --inputs does not name them.

signatures.py  which of these, or --inputs itself, gives the signature
examples.py    from the arguments of one call
problems.py    from a KernelBench problem
limits.py      which sizes the reference takes, by trial
"""
