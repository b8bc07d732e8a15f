"""From a recipe to arrays.

build.py         `build`, which makes a whole case, and `assemble`, which makes one of given arrays
places.py        how the arrays of a case are keyed, and passed to an operator's functions
seeding.py       the random generator of each case
filling.py       the values of all inputs: their classes, and then the aim
values.py        an array of values of one class
independence.py  which axes of a case are independent, so that it can repeat along them
periods.py       the periods with which a large case repeats a small one
layouts.py       the strides of each kind of view
refitting.py     the values of one case, in the shapes of another

The words of this folder:

- A *place* is the key of one input tensor: (the input's position in the entry, its item in a list).
- An axis is *independent* if each slice of the output along it depends only on the same slice of
  the inputs, as with the batch axis of a matmul.
- A *gathered* case repeats a small case along such axes, so that only the small one needs values
  and bounds. The *period* of an axis is the small case's length along it.
"""
