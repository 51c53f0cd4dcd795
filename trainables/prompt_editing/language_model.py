"""A frozen masked language model. Only this file imports transformers, and only when it must."""

import functools
import hashlib
import json
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trainables.errors import DataError, Failed
from trainables.prompt_editing import cache, model_folder
from trainables.prompt_editing.cache import Vector

_BATCH = {"cpu": 12, "cuda": 128}


@dataclass(frozen=True)
class Source:
    """Where a model comes from."""

    name: str
    """A name on the Hugging Face hub, or a folder."""
    revision: str
    """The hub's commit, or a digest of the names, sizes and times of the folder's files."""
    local: bool
    files: model_folder.Files = field(default_factory=dict, compare=False, repr=False)
    """A folder's content, which travels with the data to machines that cannot see the folder."""


def locate(name: str, folder: str | None) -> Source:
    """The model in `folder` if that is given, or else the hub's model `name`."""
    if folder is not None:
        if not Path(folder, "config.json").is_file():
            raise DataError(f"{folder}: this is not a model's folder: it has no config.json.")
        path = Path(folder).resolve()
        return Source(str(path), model_folder.revision(path), True, model_folder.read(path))
    if Path(name).is_dir():
        raise DataError(f"{name}: this is a folder. Give it as model_path, not as model.")
    try:
        config = _transformers().utils.cached_file(name, "config.json")
    except OSError as error:
        raise _unusable(name, error) from None
    return Source(name, Path(config).parent.name, local=False)


class Vocabulary:
    """A model's tokenizer, for preparing words and texts."""

    def __init__(self, source: Source) -> None:
        self._name = source.name
        self._tokenizer = _load("AutoTokenizer", source)
        self.mask: str = self._tokenizer.mask_token
        if self.mask is None:
            raise DataError(f"{source.name}: this is not a masked language model: it has no mask.")

    def token(self, word: str) -> int:
        """The one token of `word` in mid-sentence, where RoBERTa's kind includes the space."""
        tokens = self._tokenizer.encode(f" {word}", add_special_tokens=False)
        if len(tokens) != 1 or tokens[0] in self._tokenizer.all_special_ids:
            raise DataError(
                f"label_words: {word!r} is not a single token of {self._name}. "
                "Give a commoner word for that label."
            )
        return int(tokens[0])

    def plain(self, text: str) -> str:
        """`text` with any [MASK] or the like broken by a space, so that it is read as text."""
        for special in self._tokenizer.all_special_tokens:
            text = text.replace(special, f"{special[0]} {special[1:]}")
        return text

    def shortened(self, text: str, limit: int) -> str:
        """The first `limit` tokens of `text`."""
        tokens = self._tokenizer.encode(
            text, add_special_tokens=False, truncation=True, max_length=limit + 1
        )
        return text if len(tokens) <= limit else str(self._tokenizer.decode(tokens[:limit]))


def read(
    source: Source, prompts: Sequence[str], tokens: Sequence[int], device: str
) -> list[Vector]:
    """For each prompt, the last layer's vector at its mask, then the logits of `tokens` there.

    The model is loaded only if a prompt is not in the cache.
    """
    keys = [_digest([source.name, source.revision, prompt, tokens]) for prompt in prompts]
    prompt_of = dict(zip(keys, prompts, strict=True))
    found = cache.fetch(keys)
    missing = sorted(prompt_of.keys() - found.keys(), key=lambda key: (len(prompt_of[key]), key))
    size = _BATCH[device.partition(":")[0]]
    batches = [missing[start : start + size] for start in range(0, len(missing), size)]
    # Trials that start together want the same prompts. In orders of their own they share the work.
    random.SystemRandom().shuffle(batches)
    for batch in batches:
        found |= cache.fetch(batch)
        if wanted := [key for key in batch if key not in found]:
            outputs = _forward(source, [prompt_of[key] for key in wanted], tokens, device)
            found |= cache.store(dict(zip(wanted, outputs, strict=True)))
    return [found[key] for key in keys]


def _forward(source: Source, prompts: list[str], tokens: Sequence[int], device: str) -> Vector:
    import torch

    tokenizer, network = _loaded(source, device)
    batch = tokenizer(prompts, padding=True, return_tensors="pt", verbose=False).to(device)
    length = batch["input_ids"].shape[1]
    positions = getattr(network.config, "max_position_embeddings", length)
    if length > (limit := min(tokenizer.model_max_length, positions)):
        raise Failed(
            f"a prompt has {length} tokens, and {source.name} reads {limit}. "
            "Lower data.max_tokens or exemplars."
        )
    at_mask = batch["input_ids"] == tokenizer.mask_token_id
    vectors = []

    def keep_the_mask(_module: Any, _inputs: Any, output: Any) -> None:
        """The vocabulary head, a third of the work, then runs at that position only."""
        vectors.append(output["last_hidden_state"][at_mask])
        output["last_hidden_state"] = vectors[0][:, None]

    with torch.no_grad(), network.base_model.register_forward_hook(keep_the_mask):
        logits = network(**batch).logits[:, 0, list(tokens)]
    return torch.cat([vectors[0], logits], dim=1).float().cpu().numpy()


@functools.lru_cache(maxsize=1)
def _loaded(source: Source, device: str) -> tuple[Any, Any]:
    try:
        network = _load("AutoModelForMaskedLM", source)
        return _load("AutoTokenizer", source), network.float().to(device).eval()
    except DataError as error:
        raise Failed(str(error)) from None


def _load(kind: str, source: Source) -> Any:
    loader = getattr(_transformers(), kind)
    name, revision = source.name, source.revision
    try:
        if source.local:
            name, revision = (
                str(model_folder.local_copy(Path(name), revision, source.files)),
                "main",
            )
        return loader.from_pretrained(name, revision=revision, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise _unusable(source.name, error) from None


def _transformers() -> Any:
    try:
        import transformers
    except ImportError:
        raise DataError(
            "prompt_editing needs the text extra. In your clone of tuner, run: "
            'pip install ".[text]"'
        ) from None
    transformers.utils.logging.disable_progress_bar()
    return transformers


def _unusable(name: str, error: Exception) -> DataError:
    cause = str(error).strip().partition("\n")[0]
    return DataError(f"{name}: the model cannot be loaded. {cause}")


def _digest(content: Any) -> bytes:
    return hashlib.sha256(json.dumps(content).encode()).digest()
