"""From a recipe to arrays: build.py, with the values of values.py and the views of layouts.py."""
