import multiprocessing
import pickle
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import trainables
from tests.trainables.built_ins import tiny_data
from trainables.prompt_editing import cache, language_model

PROMPTS = ["Paris is the [MASK] of France.", "[MASK] luck!"]


@pytest.fixture
def task(tmp_path, monkeypatch):
    monkeypatch.setenv("TUNER_CACHE_DIR", str(tmp_path / "cache"))
    return tiny_data("prompt_editing")


def test_a_padded_batch_gives_what_the_whole_model_gives_for_each_prompt(task):
    found = language_model.read(task.model, PROMPTS, task.tokens, "cpu")
    tokenizer = transformers.AutoTokenizer.from_pretrained(task.model.name)
    model = transformers.AutoModelForMaskedLM.from_pretrained(task.model.name)
    words = tokenizer.convert_tokens_to_ids([word for words in task.words for word in words])
    for prompt, mask, own in zip(PROMPTS, [4, 1], found, strict=True):
        with torch.no_grad():
            whole = model(**tokenizer(prompt, return_tensors="pt"), output_hidden_states=True)
        expected = torch.cat([whole.hidden_states[-1][0, mask], whole.logits[0, mask, words]])
        assert own == pytest.approx(expected.numpy(), abs=1e-3)


def test_a_models_folder_works_and_is_needed_only_for_new_prompts(task, tmp_path):
    folder = tmp_path / "model"
    folder.symlink_to(Path(transformers.utils.cached_file(task.model.name, "config.json")).parent)
    source = replace(language_model.locate("", str(folder)), name=str(folder), files={})
    first = language_model.read(source, PROMPTS, task.tokens, "cpu")
    folder.unlink()
    by_name = language_model.read(task.model, PROMPTS, task.tokens, "cpu")
    assert np.allclose(first, by_name, atol=1e-4)
    assert np.array_equal(language_model.read(source, PROMPTS, task.tokens, "cpu"), first)
    for other, tokens in [(source, task.tokens[:2]), (replace(source, revision="2"), task.tokens)]:
        with pytest.raises(trainables.Failed, match="cannot be loaded"):
            language_model.read(other, PROMPTS, tokens, "cpu")


@pytest.mark.parametrize("there", ["nothing", "another model"])
def test_a_models_folder_travels_with_the_data(there, task, tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    for file in Path(
        transformers.utils.cached_file(task.model.name, "config.json")
    ).parent.iterdir():
        (folder / file.name).symlink_to(file)
    (folder / "optimizer.pt").write_text("not needed")
    arrays = []
    sent = pickle.dumps(language_model.locate("", str(folder)), 5, buffer_callback=arrays.append)
    assert len(sent) < 10_000
    folder.rename(tmp_path / "out of sight")
    if there == "another model":
        folder.mkdir()
        (folder / "config.json").write_text("{}")
    found = language_model.read(pickle.loads(sent, buffers=arrays), PROMPTS, task.tokens, "cpu")
    assert np.allclose(
        found, language_model.read(task.model, PROMPTS, task.tokens, "cpu"), atol=1e-4
    )
    assert not list(tmp_path.glob("cache/**/optimizer.pt"))


def test_a_prompt_too_long_for_the_model_is_explained(task):
    with pytest.raises(trainables.Failed, match=r"603 tokens.*512.*max_tokens"):
        language_model.read(task.model, ["so " * 600 + "[MASK]"], task.tokens, "cpu")


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(trainables.DataError, match=r'pip install "\.\[text\]"'):
        trainables.spec("prompt_editing").data.load(None)


def test_concurrent_writers_all_read_the_same_whole_vectors(tmp_path, monkeypatch):
    monkeypatch.setenv("TUNER_CACHE_DIR", str(tmp_path))
    writes = [
        {bytes([key]): np.full(800, 3 * start + writer, np.float32) for key in range(start + 4)}
        for start in range(30)
        for writer in range(3)
    ]
    with multiprocessing.get_context("spawn").Pool(3) as pool:
        answers = pool.map(cache.store, writes, chunksize=1)
    stored = cache.fetch([bytes([key]) for key in range(40)])
    assert len(stored) == 33
    for written, answer in zip(writes, answers, strict=True):
        assert answer.keys() == written.keys()
        assert all((answer[key] == np.full(800, stored[key][0])).all() for key in written)


def test_a_damaged_cache_is_explained(tmp_path, monkeypatch):
    monkeypatch.setenv("TUNER_CACHE_DIR", str(tmp_path))
    (tmp_path / "prompts.sqlite").write_text("not a database" * 100)
    with pytest.raises(trainables.Failed, match=r"prompts\.sqlite.*Delete it"):
        cache.fetch([b"key"])
