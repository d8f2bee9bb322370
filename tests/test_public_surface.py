import public_surface


def test_the_api_reference_lists_exactly_what_is_public():
    """A line that goes or changes may break users' programs. For additions, run tools/public_surface.py."""
    assert public_surface.page().splitlines() == public_surface.PAGE.read_text(encoding="utf-8").splitlines()
