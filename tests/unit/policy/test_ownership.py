import pytest

from streamherd.policy.ownership import NEWCOMER_WAIT, Owner, refusal

ME = Owner("east", "shop", "orders", "uid-2")


@pytest.mark.parametrize(
    ("holder", "vacant_for", "refused"),
    [
        (None, None, False),
        (None, NEWCOMER_WAIT - 1, True),
        (None, NEWCOMER_WAIT, False),
        (b"east/shop/orders/uid-1", None, False),
        (b"renewed-authority/shop/orders/uid-2", None, False),
        (b"west/shop/orders/uid-1", None, True),
        (b"east/staging/orders/uid-1", None, True),
        (b"\xff", None, True),
    ],
)
def test_one_resource_owns_a_group(holder, vacant_for, refused):
    assert bool(refusal(ME, holder, "jobs", vacant_for=vacant_for)) == refused
