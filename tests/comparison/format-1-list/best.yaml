name: list
trainable: td
data:
  generator: random_mdp
  seed: 0
  transitions: 100
  validation_transitions: 0
  gamma: 0.95
  states: 400
  actions: 10
  features: 3
  constant_feature: true
  episode_length: 2000
  branching: 5
  smoothing: 1.0e-05
  reward_min: -10.0
  reward_max: 10.0
metric:
  name: mspbe
  goal: minimize
  summary: last
  log: true
passes: 1
seed: 0
parameters:
  sigma_theta: 0.09331649738453827
result:
  trial: 4
  search_value: 0.10109365744497828
  confirmed:
    mean: 0.10109365744497825
    interval:
    - 0.10109365744497825
    - 0.10109365744497825
    scale: log
    seeds: 2
    diverged: 0
