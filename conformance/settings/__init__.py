"""What the user asks for, from the command line and from TOML files.

options.py     `Settings`: every option, declared once for the command line, pytest and TOML
loading.py     reading and checking the settings
values.py      the types of their values
waivers.py     waivers: known faults that do not fail a run
conditions.py  a waiver's `when` condition
overrides.py   overrides: another accuracy for some tests
scope.py       which tests a waiver or an override applies to
"""
