"""Bounds from a plain PyTorch function: its steps are recorded, and then run on `Real`s.

A *step* is one call of an ATen operator, which is what PyTorch's functions come down to. A `Node`
is one tensor that a step gave, and `node.first` is the step's first argument. To *follow* a
function is to record its steps and bound each one. A `Step` gives a rule the values of a node's
operands, as rules/__init__.py shows.

A `Real` computes its bounds lazily, for the elements that a `Subset` called `select` picks. An
element may have several intervals, and a right result lies in at least one of them. To *settle* a
`Real` is to compute one interval for all elements at once, as `(lo, hi, open)`.
primitives/__init__.py lists the methods of `Real` that add error.

Recording
  graph.py       the steps of one call, as ATen operators
  recorder.py    records them, with PyTorch's decompositions for the operators that have no rule
  memory.py      which node has each tensor's values, through views and writes in place
  outlines.py    results with no values, for recording a large call cheaply
  patches.py     refuses a function of PyTorch's that other code has replaced
  threads.py     keeps small work in PyTorch on one thread
Bounds
  evaluation.py  runs a graph on `Real`s
  walk.py        computes the steps of a graph in order
  rules/         the bounds of each ATen operator
  overflow.py    what is accepted where an exponential leaves the range
  unlimited.py   computes the steps as if no exponential could overflow or underflow
  shifted.py     numbers past the range of float64, such as exp(1000)
Large cases
  independence/  the axes along which a large case may repeat a small one
Hard values
  sources.py     which elements of the inputs a step is made from
  sites.py       the steps that mix elements, and the rows that they mix
  aims.py        hard values for those rows
  landmarks.py   the thresholds of the other steps
"""
