import pytest


@pytest.fixture
def figures():
    """Draws without a screen, and closes what was drawn."""
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    yield
    plt.close("all")
