"""Bugs from public reports, re-enacted by a model that had not seen how opcert makes cases.

The cases have been tuned on all of them since their first score, so a later score is no evidence
of detection at first sight. That takes a new set.
"""
