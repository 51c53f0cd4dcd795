# The learning rate and the model's size, on generated instances of five jobs and two machines.
# At higher rates the policy can settle early on poor schedules.
name: reinforce
trainable: reinforce
data: {generator: parallel_machines, jobs: 5, machines: 2}
metric: {name: makespan, goal: minimize}
method: auto
budget: {passes: 150}
seed: 0
parameters:
  preset: small
  lr: {min: 3e-4, max: 1.5e-3, log: true}
  width: {min: 16, max: 40, step: 8}
  layers: {min: 1, max: 3}
confirm: {top: 2, seeds: 3}
