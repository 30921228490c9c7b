import os
import shutil

import pytest


@pytest.fixture
def figures():
    """Draws without a screen, and closes what was drawn."""
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """A real Kafka broker."""
    if not (shutil.which("java") and shutil.which("mvn")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the Kafka tests need Java and Maven")
    from kafka_broker import Broker

    with Broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker
