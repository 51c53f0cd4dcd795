# PPO's main settings for editing DistilBERT's prompts. Needs the text extra.
name: prompt_editing
trainable: prompt_editing
data: {generator: reviews}  # 112 short film reviews, written and labelled by a model
metric: {name: score, goal: maximize}
method: auto
budget: {passes: 60}
parameters:
  lr: {min: 1e-4, max: 3e-3, log: true}
  entropy_weight: {min: 1e-3, max: 1e-1, log: true}
  clip: {min: 0.1, max: 0.3}
  epochs: {min: 2, max: 8}
