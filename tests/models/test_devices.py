import platform
import resource

import pytest

from mlsctl import processes


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="The heap is tuned only with glibc.")
@pytest.mark.parametrize(
    ("overcommit", "limited", "is_free"),
    [
        ("0", None, True),
        ("2", None, False),
        (None, None, False),
        ("0", resource.RLIMIT_AS, False),
        ("1", resource.RLIMIT_DATA, False),
    ],
)
def test_no_heap_is_reserved_where_unused_addresses_count(
    overcommit, limited, is_free, tmp_path, monkeypatch
):
    def limits(_, kind):
        return (2**34 if kind == limited else resource.RLIM_INFINITY), resource.RLIM_INFINITY

    monkeypatch.setattr("psutil.Process.rlimit", limits)
    monkeypatch.setattr(processes, "_OVERCOMMIT_FILE", tmp_path / "overcommit")
    if overcommit:
        (tmp_path / "overcommit").write_text(f"{overcommit}\n")
    assert processes._are_addresses_free() == is_free
