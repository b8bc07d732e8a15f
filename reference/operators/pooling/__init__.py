"""Operators that reduce each window of an image to one value.

pools.py    MaxPoolV3 and AvgPoolV2
windows.py  their shapes, and the attributes that place the windows
"""
