"""Full-size models: one downloaded, two exported here. They are kept in a cache folder."""

from __future__ import annotations

from pathlib import Path

from benchmarks.timing import apart

CACHE = Path(__file__).parent / ".models_cache"


def _export(family: str, path: Path) -> None:
    import torch
    import transformers

    torch.manual_seed(0)
    inner = transformers.AutoModel.from_config(
        transformers.AutoConfig.for_model(family, use_cache=False)
    )

    class Hidden(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.inner = inner

        def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
            return self.inner(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state

    names = ["input_ids", "attention_mask"]
    example = (torch.randint(100, (2, 16)), torch.ones(2, 16, dtype=torch.int64))
    axes = {name: {0: "batch", 1: "tokens"} for name in names}
    options = {"input_names": names, "dynamic_axes": axes, "opset_version": 17, "dynamo": False}
    torch.onnx.export(Hidden().eval(), example, path, **options)


def real_models() -> dict[str, Path]:
    """The models by name. The two exports have their real sizes and random weights."""
    from huggingface_hub import hf_hub_download

    CACHE.mkdir(exist_ok=True)
    small = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", local_dir=CACHE)
    found = {"all-MiniLM-L6-v2": Path(small)}
    for name, family in (("BERT base", "bert"), ("GPT-2", "gpt2")):
        found[name] = CACHE / f"{family}.onnx"
        if not found[name].exists():
            apart(_export, family, found[name])
    return found
