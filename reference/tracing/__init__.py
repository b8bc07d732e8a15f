"""Bounds from a plain PyTorch function: its steps are recorded, and then run on `Real`s.

A *step* is one call of an ATen operator, which is what PyTorch's functions come down to. A `Node`
is one tensor that a step gave. To *follow* a function is to record its steps and bound each one.
A `Real` works out its bounds lazily, for the elements that a `Subset` called `select` picks. To
*settle* it is to work them out for all elements at once, as `(lo, hi, open)`.

Recording
  graph.py       the steps of one call, as ATen operators
  recorder.py    records them, with PyTorch's decompositions for the operators that have no rule
  memory.py      what each tensor holds, through views and writes in place
  outlines.py    results with no values, for recording a large call cheaply
  patches.py     refuses a function of PyTorch's that other code has replaced
  threads.py     keeps small work in PyTorch on one thread
Bounds
  evaluation.py  runs a graph on `Real`s
  walk.py        takes its steps in order
  rules/         the bounds of each ATen operator
  overflow.py    what is accepted where an exponential leaves the range
  unlimited.py   the steps as they would go with no limit on the range
  shifted.py     numbers past the range of float64, such as exp(1000)
Large cases
  independence/  the axes along which a large case may repeat a small one
Hard values
  sources.py     which elements of the inputs a step is made from
  sites.py       the steps that mix elements, and the rows that they mix
  aims.py        hard values for those rows
  landmarks.py   the thresholds of the other steps
"""
