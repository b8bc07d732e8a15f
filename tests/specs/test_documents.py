"""The version of a stored file."""

import pytest

from opcert.specs import InputError
from opcert.specs.documents import check_version


@pytest.mark.parametrize("version", ["1", 1.0, True, 0])
def test_a_miswritten_version_is_quoted(version):
    with pytest.raises(InputError, match=f"should be a whole number .* not {version!r}$"):
        check_version({"format_version": version}, 1, "b.json", "baseline")


@pytest.mark.parametrize("data", [{}, []])
def test_a_file_with_no_version_is_of_another_kind(data):
    with pytest.raises(InputError, match="not an opcert baseline: it has no format_version"):
        check_version(data, 1, "b.json", "baseline")
