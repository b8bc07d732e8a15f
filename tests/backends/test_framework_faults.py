"""The docs' examples of frameworks' faults print what they say. A failure may mean a fix."""

import re
import sys

import pytest
from harness import ROOT

#: The module that each framework's section needs.
MODULES = {"PyTorch": "torch", "Inductor": "torch", "JAX": "jax", "ONNX Runtime": "onnxruntime"}

_, *_parts = re.split(r"^## (.+)$", (ROOT / "docs/findings.md").read_text("utf-8"), flags=re.M)
SECTIONS = dict(zip(_parts[::2], _parts[1::2], strict=True))
for _page in "findings-torch.md", "findings-models.md":
    SECTIONS["PyTorch"] += (ROOT / "docs" / _page).read_text("utf-8")


@pytest.mark.parametrize("framework", SECTIONS)
def test_blocks_print_what_their_comments_say(project, framework, monkeypatch):
    pytest.importorskip(MODULES[framework])
    # So that no block passes only on a processor with wider instructions.
    monkeypatch.setenv("ATEN_CPU_CAPABILITY", "avx2")
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    # A CUDA build logs a warning on a machine that has CUDA's compiler and no GPU.
    monkeypatch.setenv("TORCH_LOGS", "-torch.utils.cpp_extension")
    code = "\n".join(re.findall(r"^```python\n(.*?)^```", SECTIONS[framework], re.M | re.S))
    promised = re.findall(r"^ *print\(.*  # (.*?); right", code, re.M)
    assert len(promised) == code.count("print(") > 0
    script = project.write("blocks.py", code)
    status, output = project.command(sys.executable, "-W", "ignore", script)
    assert status == 0, output
    assert output.splitlines() == promised
