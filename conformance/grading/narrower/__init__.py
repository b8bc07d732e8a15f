"""Whether narrower arithmetic, such as a 16-bit step or a short polynomial, explains an error.

Most functions here take a `Finding` and give *marks*: one boolean for each of its wrong elements.
`any_of(finding, f, g)` marks those that f or g marks. Two kinds of experiment give the evidence:

- A *control* calls the kernel again, on the failing case with other values.
- A *trial* does not call the kernel. It moves the inputs a little, and computes the exact result
  again, to see how far rounding could move that.

explained.py   the answer for each wrong element. Start here; it draws on the next five
sizes.py       how large the errors are that rounding typically causes; it runs the trials
bounds.py      whether an error is within the worst case of narrower arithmetic
ordinary.py    what the kernel's errors are like on ordinary values
steps.py       results that jump, such as those of rounding and of comparisons
controls.py    runs the controls
exact_data.py  faults of logic whose errors are as small as rounding
causes.py      whether an allowance that accepts an error is also its cause
"""
