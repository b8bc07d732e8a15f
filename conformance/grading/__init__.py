"""How wrong a wrong result is, and what would accept it.

severity.py  the severity of each wrong element
special.py   whether only special values show it
narrower/    whether narrower arithmetic explains it
excuses.py   which allowance would accept a failure, and profiles.py which profile
probe.py     the further calls that these questions need
"""
