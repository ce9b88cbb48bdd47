import pytest
from support.files import write_tree


@pytest.fixture
def workspace(tmp_path):
    return write_tree(tmp_path / "workspace", {})
