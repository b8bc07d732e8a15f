"""opcert's own tests. `make test-slow` runs those that are marked `slow`, and `make test` the rest.

The quick tier touches every part of the product. The slow tier has the long sweeps, further
parameters and frameworks, and every test that needs a tool such as a browser: see conftest.py.

specs/, reference/, strategies/, backends/, reports/, conformance/
             the tests of the source folder of that name
end_to_end/  the whole product: its docs, its package, the fault benchmark and released programs
gpu/         right and wrong kernels on a real GPU, which are skipped without one
formats/     a sample of each released file format, which every later release must open
released/    fixed copies of each release's examples/, which every later release must run
support/     what the tests share; pytest puts this folder on the import path
"""
