"""Full-size models: some downloaded, two exported here. They are kept in a cache folder."""

from __future__ import annotations

from pathlib import Path

from benchmarks.timing import apart

CACHE = Path(__file__).parent / ".models_cache"
PUBLISHED = {
    "all-MiniLM-L6-v2": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "all-MiniLM-L6-v2, int8": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "Piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "Kokoro-82M": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
}


def published(name: str) -> Path:
    """One of `PUBLISHED`, which is downloaded once."""
    from huggingface_hub import hf_hub_download

    repository, file = PUBLISHED[name]
    return Path(hf_hub_download(repository, file, local_dir=CACHE / repository))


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
    CACHE.mkdir(exist_ok=True)
    found = {"all-MiniLM-L6-v2": published("all-MiniLM-L6-v2")}
    for name, family in (("BERT base", "bert"), ("GPT-2", "gpt2")):
        found[name] = CACHE / f"{family}.onnx"
        if not found[name].exists():
            apart(_export, family, found[name])
    return found
