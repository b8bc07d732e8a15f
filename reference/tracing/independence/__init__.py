"""Which axes of a call are independent, as its graph shows.

An axis is *independent* if each slice of the outputs is made from that slice of some inputs, by
the same steps wherever the slice lies. It is followed back from the outputs to the inputs. A step
that mixes its slices, a constant that varies along it, or an unknown step, makes it dependent.

axes.py   finds the axes of a graph, and says whether two graphs do the same to a slice. Start here
track.py  where an axis lies in one tensor, and how it goes through views and writes
steps.py  how it goes through each ATen operator
"""
