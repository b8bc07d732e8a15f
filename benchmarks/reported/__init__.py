"""Bugs from public reports, re-enacted by a model that had not seen how opcert makes cases.

The cases have been tuned on frameworks/, models/ and runtimes/ since their first score. So only
contractions/ and libraries/ are still evidence of detection at first sight.
"""
