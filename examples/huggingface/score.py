"""Scores the model in a folder that `tuner export --files` wrote."""

import sys
from pathlib import Path

from train import datasets
from transformers import AutoModelForSequenceClassification, default_data_collator

saved = Path(sys.argv[1], "output/model")
model = AutoModelForSequenceClassification.from_pretrained(saved, local_files_only=True)
print(model(**default_data_collator(datasets()[1])).loss.item())
