"""A tiny DistilBERT on digits with Hugging Face's Trainer. The script can be restarted."""

import argparse
from pathlib import Path

from sklearn.datasets import load_digits
from transformers import (
    AutoModelForSequenceClassification,
    DistilBertConfig,
    Trainer,
    TrainingArguments,
    set_seed,
)


def datasets():
    """Each digit is a sentence of 16 words, which are the shades of its 2 × 2 patches."""
    images, labels = load_digits(return_X_y=True)
    words = images.reshape(-1, 4, 2, 4, 2).mean((2, 4)).reshape(-1, 16).astype(int)
    rows = [{"input_ids": x, "labels": y} for x, y in zip(words, labels, strict=True)]
    return rows[:1400], rows[1400:]


def last_whole_checkpoint(folder):
    """The Trainer writes its state last, so a checkpoint without it was cut short by a stop."""
    whole = [state.parent for state in folder.glob("checkpoint-*/trainer_state.json")]
    return max(whole, key=lambda path: int(path.name.split("-")[1]), default=None)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float, default=3e-3)
    parser.add_argument("--weight_decay", type=float, default=0.0)
    parser.add_argument("--max_steps", type=int, default=600)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output_dir", type=Path, default=Path("output"))
    args = parser.parse_args()
    set_seed(args.seed)

    config = DistilBertConfig(
        vocab_size=17,
        max_position_embeddings=16,
        dim=32,
        hidden_dim=64,
        n_layers=1,
        n_heads=2,
        num_labels=10,
    )
    settings = TrainingArguments(
        output_dir=str(args.output_dir),
        learning_rate=args.lr,
        weight_decay=args.weight_decay,
        max_steps=args.max_steps,
        seed=args.seed,
        per_device_train_batch_size=32,
        per_device_eval_batch_size=512,
        eval_strategy="steps",
        eval_steps=50,
        save_steps=50,
        save_total_limit=2,
        load_best_model_at_end=True,
        report_to="tensorboard",
    )
    train, validation = datasets()
    model = AutoModelForSequenceClassification.from_config(config)
    trainer = Trainer(model, settings, train_dataset=train, eval_dataset=validation)
    trainer.train(resume_from_checkpoint=last_whole_checkpoint(args.output_dir))
    trainer.save_model(args.output_dir / "model")


if __name__ == "__main__":
    main()
