"""Facts about a failure that point to its cause, such as "the input is NaN".

collector.py  `FactCollector`: sees each case of a test, and asks the modules below
cases.py      what the failing cases share: a rank, a size, an attribute
places.py     where in the output the wrong elements lie
values.py     what the wrong elements share: their inputs, the direction of their error
mistakes.py   whether the output matches a common mistake, such as ignoring an attribute
"""
