name: fixture
trainable: svrg
data:
  generator: random_mdp
  seed: 0
  transitions: 200
  validation_transitions: 0
  gamma: 0.95
  states: 12
  actions: 10
  features: 4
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
passes: 8
seed: 0
parameters:
  sigma_theta: 0.032806184540028205
  sigma_omega: 0.061673569869652146
result:
  trial: 4
  search_value: 0.01969916751206069
  confirmed:
    mean: 0.0197124745271569
    interval:
    - 0.01034603365468848
    - 0.03755851420488247
    scale: log
    seeds: 2
    diverged: 0
    runner_up:
      trial: 1
      apart: false
