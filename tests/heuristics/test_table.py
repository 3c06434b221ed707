import pytest

from fuser.heuristics import table

GPU = "NVIDIA H100 80GB HBM3"


def test_a_winner_is_found_only_for_its_key_gpu_scheduler_and_version():
    table.install("ab12", GPU, "pointwise", 3, {"vector": 4, "threads": 256})
    assert table.lookup("ab12", GPU, "pointwise", 3) == {"vector": 4, "threads": 256}
    assert table.lookup("ab13", GPU, "pointwise", 3) is None
    assert table.lookup("ab12", "NVIDIA H200", "pointwise", 3) is None
    assert table.lookup("ab12", GPU, "transpose", 3) is None
    assert table.lookup("ab12", GPU, "pointwise", 4) is None


def test_installing_replaces_the_winner_and_raises_the_generation(data_folder):
    table.install("ab12", GPU, "pointwise", 1, {"vector": 4})
    before = table.generation
    table.install("ab12", GPU, "pointwise", 1, {"vector": 8})
    assert table.generation == before + 1
    assert table.lookup("ab12", GPU, "pointwise", 1) == {"vector": 8}
    files = [str(file.relative_to(data_folder)) for file in data_folder.rglob("*") if file.is_file()]
    assert files == ["winners/nvidia-h100-80gb-hbm3/pointwise-1/ab12.json"]


@pytest.mark.parametrize(
    "damage",
    [b"", b'{"vector": ', b"\xff\xfe\x00", b"[4]", b'{"vector": "4"}', b'{"vector": 4.5}', b"[" * 5000],
    ids=range(7),
)
def test_a_damaged_file_is_no_winner(data_folder, damage):
    table.install("ab12", GPU, "pointwise", 1, {"vector": 4})
    (file,) = data_folder.rglob("*.json")
    file.write_bytes(damage)
    assert table.lookup("ab12", GPU, "pointwise", 1) is None
