"""The built-in operators, by family. Every module below this folder is imported to declare them.

unary/       elementwise operators of one tensor
binary/      elementwise operators of two or more tensors
movement/    operators that only copy or select elements
reductions/  operators that work along rows: reductions, scans and sorts
"""
