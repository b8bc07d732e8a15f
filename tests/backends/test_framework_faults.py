"""The docs' examples of frameworks' faults print what they say. A failure may mean a fix."""

import re
import sys

import pytest
from harness import ROOT

#: The module that each page of docs/findings/ needs.
MODULES = {
    "torch": "torch",
    "torch-models": "torch",
    "inductor": "torch",
    "jax": "jax",
    "onnxruntime": "onnxruntime",
}


@pytest.mark.slow
@pytest.mark.parametrize("page", MODULES)
def test_blocks_print_what_their_comments_say(project, page, monkeypatch):
    pytest.importorskip(MODULES[page])
    # So that no block passes only on a processor with wider instructions.
    monkeypatch.setenv("ATEN_CPU_CAPABILITY", "avx2")
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    # A CUDA build logs a warning on a machine that has CUDA's compiler and no GPU.
    monkeypatch.setenv("TORCH_LOGS", "-torch.utils.cpp_extension")
    text = (ROOT / f"docs/findings/{page}.md").read_text("utf-8")
    code = "\n".join(re.findall(r"^```python\n(.*?)^```", text, re.M | re.S))
    promised = re.findall(r"^ *print\(.*  # (.*?); right", code, re.M)
    assert len(promised) == code.count("print(") > 0
    script = project.write("blocks.py", code)
    status, output = project.command(sys.executable, "-W", "ignore", script)
    assert status == 0, output
    assert output.splitlines() == promised
