"""Facts about a failure that point to its cause, such as "the input is NaN".

collector.py sees each case of a test. It looks for what the failing cases share (cases.py), where
the wrong elements lie (places.py), what they share (values.py), and common mistakes (mistakes.py).
"""
