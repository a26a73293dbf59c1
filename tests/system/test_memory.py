import pytest

from mdpdsl.system import memory


@pytest.mark.parametrize(("limit", "is_limited"), [("1000\n", True), ("max\n", False)])
def test_a_container_has_what_its_limit_leaves(limit, is_limited, tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_text(limit)
    (tmp_path / "memory.stat").write_text("anon 300\nfile 500\nshmem 50\ninactive_anon 200\n")
    monkeypatch.setattr(memory, "_CONTROL_GROUP", tmp_path)
    assert (memory.free_memory() == 650) == is_limited
