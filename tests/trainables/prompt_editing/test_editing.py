from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

import trainables
from tests.trainables.built_ins import build, tiny, tiny_data
from trainables.prompt_editing.environment import STOP, Episodes, Rules, scores
from trainables.prompt_editing.learner import classification
from trainables.prompt_editing.prompts import Prompts

NAME = "prompt_editing"
RULES = Rules(slots=2, pool=3, templates=2, word_sets=2, steps=5)
SWAP, EXCHANGE_SECOND, SECOND_TEMPLATE_FIRST, SECOND_WORDS = 1, 3, 5, 9


def episodes(task, rules=RULES):
    return Episodes(Prompts(task, "cpu"), rules, np.array(task.rows["train"]))


def relabelled(task, *splits):
    labels = task.labels.copy()
    for split in splits:
        labels[task.rows[split]] ^= 1
    return replace(task, labels=labels)


def test_the_score_is_the_weighted_gap_to_the_likeliest_other_class():
    probabilities = np.tile([0.5, 0.3, 0.2], (2, 1))
    assert scores(probabilities, np.array([0, 2])) == pytest.approx([2 * 0.2, 1.8 * -0.3])


def test_the_counts_agree_with_scikit_learn():
    guesses, labels = np.random.default_rng(0).integers(3, size=(2, 50))
    (_, fp), (fn, tp) = metrics.confusion_matrix(labels == 1, guesses == 1)
    f1, accuracy = metrics.f1_score(labels == 1, guesses == 1), (labels == guesses).mean()
    expected = {"accuracy": accuracy, "tp": tp, "fp": fp, "fn": fn, "f1": f1}
    assert classification(guesses, labels, 1) == pytest.approx(expected)
    assert classification(np.zeros(3), np.zeros(3), 1)["f1"] == 0


def test_the_presets_have_the_published_numbers_of_actions_and_vectors():
    small, paper = Rules(2, 4, 1, 3, 3), Rules(4, 16, 5, 1, 8, previews=True)
    assert (len(small.edits().words), small.vectors) == (9, 1)
    assert (len(paper.edits().words), paper.vectors) == (1 + 6 + 4 * 12 + 4 * 5, 33)


def test_edits_change_the_prompt_until_it_is_stopped():
    task = tiny_data(NAME)
    runs = episodes(task)
    first, total = runs.scores, 0
    edits = [SWAP, EXCHANGE_SECOND, SECOND_TEMPLATE_FIRST, SECOND_WORDS]
    for actions in zip(edits, [SWAP, STOP, SWAP, SECOND_WORDS], strict=True):
        total += runs.step(np.array(actions)).rewards
    assert runs.order.tolist() == [[1, 2, 0], [1, 0, 2]]
    assert runs.templates.tolist() == [[1, 0], [0, 0]]
    assert runs.words.tolist() == [1, 0]
    assert runs.live.tolist() == [True, False]
    assert total == pytest.approx(runs.scores - first, abs=1e-6)
    assert runs.step(np.array([SWAP, SWAP])).ended.all()
    texts, query = task.texts, task.rows["train"][0]
    assert task.prompt(query, [1, 2], [1, 0]) == (
        f"{texts[1]} In a word, good. {texts[2]} It was bad. {texts[query]} It was [MASK]."
    )


@pytest.mark.parametrize("previews", [False, True])
def test_labels_never_reach_the_observation(previews):
    task, rules = tiny_data(NAME), replace(RULES, previews=previews)
    true, false = episodes(task, rules), episodes(relabelled(task, "train"), rules)
    for action in [SWAP, EXCHANGE_SECOND, SECOND_TEMPLATE_FIRST, SECOND_WORDS]:
        assert np.array_equal(true.observe(), false.observe())
        actions = np.full(2, action)
        assert (true.step(actions).rewards * false.step(actions).rewards < 0).all()
    assert np.array_equal(true.observe(), false.observe())


def test_held_out_labels_change_the_scores_and_not_the_policy():
    task, spec = tiny_data(NAME), trainables.spec(NAME)
    true, false = (
        spec.build([tiny(NAME).params], data, 0)
        for data in (task, relabelled(task, "validation", "test"))
    )
    assert true.step()[0]["accuracy"] == 1 - false.step()[0]["accuracy"]
    assert true.test(0)["accuracy"] == 1 - false.test(0)["accuracy"]
    for part, weights in true.weights(0).items():
        assert all(weight.equal(false.weights(0)[part][name]) for name, weight in weights.items())


def test_training_finds_each_querys_best_prompt():
    params = {**tiny(NAME).params, "lr": 3e-3, "episodes": 64, "updates": 10, "edits": 2}
    learner = build(NAME, params)
    queries = np.array(learner.data.rows["train"])
    _, every = learner.prompts.read(queries.repeat(3), np.c_[[0, 1, 2] * 2], np.zeros((6, 1), int))
    best = scores(every.reshape(2, 9, 2), learner.data.labels[queries, None]).max(1)

    def finds_them(seed):
        learner = build(NAME, params, seed)
        curve = [learner.step()[0]["train/score"] for _ in range(4)]
        assert curve[0] < 0.9 * best.mean()
        assert max(curve) <= best.max()  # Queries are drawn at random, so the mean is no bound.
        return max(curve) > 0.97 * best.mean()

    # About two seeds in five settle on a second-best prompt, and rounding decides which.
    assert any(map(finds_them, range(6)))


def test_a_pool_larger_than_the_datas_is_explained():
    with pytest.raises(trainables.Failed, match=r"pool_size is 6.*data\.pool, 5"):
        build(NAME, {"pool_size": 6})
