import json
from pathlib import Path

import pytest

from tests.families.samples import table


@pytest.fixture(scope="session")
def data():
    return table()


@pytest.fixture(scope="session")
def r_values():
    return json.loads(Path(__file__).with_name("r_values.json").read_text())
