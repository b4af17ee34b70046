from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """Reference material that lies beside the checkout and is no part of it."""
    if not SHARED.is_dir():
        pytest.skip("there is no ../shared folder")
    return SHARED
