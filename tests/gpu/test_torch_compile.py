def test_a_compiled_kernel_passes(check):
    assert check("compiled.py:right", "double", "m n")[0] == 0


def test_eager_mode_does_not_stand_in_past_the_recompile_limit(check):
    assert check("compiled.py:wrong_when_large", "double", "n; n<=24")[0] == 1
