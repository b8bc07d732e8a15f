"""Finds the independent axes of a call from its graph.

A *slice* is the part of a tensor at one index of an axis. The axis is *independent* if slice i of
the outputs is computed only from slice i of some inputs, by the same steps for every i. In
softmax(x, -1), axis 0 is independent and the last axis is not.

This makes large cases cheap. If the inputs repeat along an independent axis every *period* slices,
so do the outputs, and only the first period needs bounds. A `Repeat` describes one such axis.

An axis is traced back from the outputs to the inputs. Its *track* in a tensor says where it lies
there. A tensor with no track is *shared*: every slice uses all of it, as with a weight. The trace
raises `Dependent` at a step that mixes slices, at a constant that varies along the axis, and at an
unknown step.

axes.py   finds the axes of a graph, and says whether two graphs do the same to a slice. Start here
track.py  where an axis lies in one tensor, and how it goes through views and writes
steps.py  how it goes through each ATen operator
"""
