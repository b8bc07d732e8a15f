"""Tests of the C interface, with the C sources of the libraries that they load."""
