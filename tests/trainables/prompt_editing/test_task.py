import json
import math

import pytest

import trainables
from tests.trainables.built_ins import tiny
from trainables.prompt_editing.examples import split_examples

SPEC = trainables.spec("prompt_editing")
FEW = {"pool": 3, "train": 1, "validation": 1, "test": 1}
ROWS = [(f"café, {day}", label) for day, label in enumerate(["Sport", "music", "food"] * 4)]


def written(folder, rows=ROWS, name="texts.tsv"):
    path = folder / name
    path.write_text("text\tlabel\n" + "".join(f"{text}\t{label}\n" for text, label in rows), "utf8")
    return {"path": str(path), **FEW}


def test_the_sample_is_dealt_into_balanced_disjoint_parts():
    task = SPEC.data.load(None)
    assert len(set(task.texts)) == len(task.texts) == 112
    assert [len(rows) for rows in task.rows.values()] == [16, 32, 32, 32]
    assert task.labels.tolist() == [0, 1] * 56
    assert all(5 <= len(text.split()) <= 10 for text in task.texts[:16])


def test_every_format_and_order_of_rows_gives_the_same_examples(tmp_path):
    lines = [json.dumps({"sentence": text, "label": label}) for text, label in reversed(ROWS)]
    (tmp_path / "texts.jsonl").write_text("\n".join(lines))
    cells = [f'{label.upper()} ;"{text}"' for text, label in ROWS + ROWS[:2]]
    (tmp_path / "texts.csv").write_bytes("\r\n".join(["Label;Text", *cells]).encode("utf-16"))
    expected = split_examples(SPEC.data.resolve(written(tmp_path)))
    assert expected[0] == ["food", "music", "sport"]
    for name in ("texts.jsonl", "texts.csv"):
        assert split_examples(SPEC.data.resolve({"path": tmp_path / name, **FEW})) == expected


def test_a_test_file_gives_the_test_texts_and_none_that_trains(tmp_path):
    own = [(f"new {label}", label) for _, label in ROWS[:3]]
    held_out = written(tmp_path, ROWS + own, "test.tsv")["path"]
    _, parts = split_examples(SPEC.data.resolve({**written(tmp_path), "test_path": held_out}))
    assert {example.text for example in parts["test"]} == {text for text, _ in own}


def test_three_classes_train_with_their_labels_as_words(tmp_path):
    task = SPEC.data.load({**written(tmp_path), "positive": "Music"})
    assert (task.words, task.positive) == ([["food", "music", "sport"]], 1)
    params = {**tiny("prompt_editing").params, "pool_size": 2}
    (reported,) = SPEC.build([params], task, 0).step()
    assert reported["tp"] + reported["fn"] == 1
    assert math.isfinite(reported["score"])


def test_users_text_stays_text_and_is_cut_to_length(tmp_path, caplog):
    rows = [("[MASK] {word} " + text + " so" * 50, label) for text, label in ROWS]
    task = SPEC.data.load({**written(tmp_path, rows), "max_tokens": 10})
    prompt = task.prompt(5, [0, 1], [0, 0])
    assert (prompt.count("[MASK]"), prompt.count("{"), prompt.count(" so")) == (1, 3, 3)
    assert "12 texts are cut" in caplog.text


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (ROWS[:-1], {}, r"texts\.tsv: too few rows have the label food: test needs 1"),
        (ROWS[::3], {}, "Two classes"),
        ([*ROWS, ("unlabelled", "")], {}, r"texts\.tsv:14: the label is empty"),
        (ROWS, {"text": "txt"}, "Did you mean text"),
        (ROWS, {"positive": "spot"}, "Did you mean sport"),
        ([(text, i % 2) for i, (text, _) in enumerate(ROWS)], {}, "0: WORD"),
        (ROWS, {"label_words": [{"food": "food"}]}, "a word for each label"),
        (ROWS, {"label_words": [{"food": "a", "music": "A", "sport": "b"}]}, "share a word"),
        (ROWS, {"label_words": [{"food": "a", "music": "b", "sport": "zqxj"}]}, "single token"),
        (ROWS, {"templates": ["{text} only"]}, "one {word}"),
        (ROWS, {"templates": ["{text.__class__} {word}"]}, "no other braces"),
        (ROWS, {"model_path": "absent"}, r"no config\.json"),
    ],
)
def test_bad_data_is_explained(tmp_path, rows, options, cause):
    with pytest.raises(trainables.DataError, match=cause):
        SPEC.data.load({**written(tmp_path, rows), **options})
