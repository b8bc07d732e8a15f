"""The built-in operators, by family: unary/ and binary/ (elementwise), movement/ and reductions/.

Every module below this folder is imported, and declares the operators that it defines.
"""
