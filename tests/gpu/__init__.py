"""Right and wrong kernels on a real GPU. Without one, these tests are skipped.

kernels/ has the kernels, and the references in its models.py. Only the commands that the tests
start import them, since Triton chooses between its compiler and its interpreter as it is imported.
"""
