"""The declaration of `prompt_editing`."""

from pathlib import Path

from trainables.ppo.settings import ppo_parameters
from trainables.presets import deep_spec
from trainables.specs import DataSpec, Metric, Parameter, Preset

_TEMPLATES = [
    "{text} It was {word}.",
    "{text} In a word, {word}.",
    "Text: {text} Verdict: {word}.",
    "{text} I would call that {word}.",
    "Something {word}: {text}",
]
_SENTIMENT_WORDS = [
    {"negative": "bad", "positive": "good"},
    {"negative": "awful", "positive": "wonderful"},
    {"negative": "negative", "positive": "positive"},
]
_WORDS_HELP = "sets of label words, each {LABEL: WORD, ...}"

_OPTIONS = (
    Parameter("model", str, "distilbert/distilbert-base-uncased", "a masked model on the hub"),
    Parameter("model_path", Path, None, "a model's folder, in place of model"),
    Parameter("templates", list, _TEMPLATES, "each has {text} and {word}; queries use the first"),
    Parameter("instruction", str, "", "text that opens every prompt"),
    Parameter("positive", str, None, "the label that tp, fp, fn and f1 are about; null: the last"),
    Parameter("pool", int, 16, "texts set aside as exemplars", low=1),
    Parameter("train", int, 16, "training texts of each class", low=1),
    Parameter("validation", int, 16, "validation texts of each class", low=1),
    Parameter("test", int, 16, "test texts of each class", low=1),
    Parameter("max_tokens", int, 80, "a longer text is cut to this", low=1),
    Parameter("seed", int, 0, "decides the pool and the splits", low=0),
)

_DATA = DataSpec(
    prepare="trainables.prompt_editing.task:prepare",
    generators={
        "reviews": (Parameter("label_words", list, _SENTIMENT_WORDS, _WORDS_HELP), *_OPTIONS)
    },
    file=(
        Parameter("text", str, None, "the column of texts; null: text or sentence"),
        Parameter("label", str, "label", "the column of labels"),
        Parameter("label_words", list, None, f"{_WORDS_HELP}; null: the labels themselves"),
        Parameter("validation_path", Path, None, "a file for the validation texts; null: path"),
        Parameter("test_path", Path, None, "a file for the test texts; null: path"),
        *_OPTIONS,
    ),
)

_PAPER = {
    "policy": "transformer",
    "width": 128,
    "hidden": 1024,
    "exemplars": 4,
    "pool_size": 16,
    "template_count": 5,
    "word_sets": 1,
    "edits": 8,
    "reward_scale": 100.0,
    "episodes": 256,
    "lr": 6e-4,
    "decay_updates": 1460,
    "minibatches": 32,
    "value_clip": 0.2,
}

SPECS = [
    deep_spec(
        name="prompt_editing",
        summary="PPO edits each query's prompt for a masked language model (after TEMPERA)",
        learner="trainables.prompt_editing.learner:PromptEditing",
        parameters=(
            *ppo_parameters(lr=6e-4, gamma=0.999, entropy_weight=0.01, value_weight=0.25),
            Parameter("policy", str, "mlp", "the network", choices=("mlp", "transformer")),
            Parameter("width", int, 32, "the size that mask vectors are projected to", low=4),
            Parameter("hidden", int, 64, "units in each layer of the actor and critic", low=1),
            Parameter("exemplars", int, 2, "exemplars in a prompt", low=1, high=32),
            Parameter("pool_size", int, 4, "how many of the data's pool it uses", low=1, high=256),
            Parameter("template_count", int, 1, "it uses at most this many templates", low=1),
            Parameter("word_sets", int, 3, "it uses at most this many sets of label words", low=1),
            Parameter("edits", int, 3, "steps in an episode", low=1),
            Parameter("reward_scale", float, 1.0, "multiplies each change of score", above=0),
            Parameter("episodes", int, 128, "episodes in an update", low=1),
            Parameter("updates", int, 10, "updates in a pass", low=1),
        ),
        metrics=(
            Metric("score", "maximize", "the mean margin of the true class, on validation texts"),
            Metric("accuracy", "maximize", "the share that the edited prompts get right"),
            Metric("f1", "maximize", "F1 of the positive class"),
            Metric(
                "original_accuracy", "maximize", "the share that the starting prompt gets right"
            ),
            Metric("tp", "maximize", "true positives"),
            Metric("fp", "minimize", "false positives"),
            Metric("fn", "minimize", "false negatives"),
        ),
        shared=(
            *("minibatches", "policy", "width", "hidden", "exemplars", "pool_size"),
            *("template_count", "word_sets", "edits", "episodes", "updates"),
        ),
        cohort_size=lambda task, device: 16 if device == "cpu" else 64,
        passes=10,
        data=_DATA,
        inherited=(
            "policy",
            "width",
            "hidden",
            "exemplars",
            "pool_size",
            "template_count",
            "word_sets",
            "edits",
        ),
        paper=Preset(_PAPER, passes=146, stacks=False),
    )
]
