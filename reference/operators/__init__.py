"""The built-in operators, with one folder for each family, and shared/ for what several use.

Every module below this folder is imported, and declares the operators that it defines.
../catalogue/ has their default entries, and ../tiling/ the calls that CANN refuses.
"""
