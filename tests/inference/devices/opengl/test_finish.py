import pytest


def test_llvmpipes_last_fence_is_kept_until_a_later_one_has_passed(gpu, monkeypatch):
    if not gpu.record.renderer.startswith("llvmpipe"):
        pytest.skip("Only that driver frees a fence too soon.")
    monkeypatch.setattr(gpu, "blocks", True)
    calls, make, delete = [], gpu.gl.fence, gpu.gl.delete_fence
    monkeypatch.setattr(gpu.gl, "fence", lambda: calls.append(("made", fence := make())) or fence)
    monkeypatch.setattr(gpu.gl, "delete_fence", lambda fence: calls.append(("deleted", fence)) or delete(fence))
    gpu.finish()
    gpu.submit_queued()
    assert [what for what, _ in calls] == ["made", "deleted"] * 2
    assert calls[3][1] == calls[0][1] != calls[2][1]
