# Five policy-evaluation methods on three datasets. Each is tuned on each with the same budget.
name: compare
trainable: [svrg, saga, scsg, gtd2, td]
tasks:
  random_mdp: {data: {generator: random_mdp, transitions: 5000, features: 50}}
  mountain_car: {data: {generator: MountainCar, transitions: 5000, grid: 4, sigma: 0.1}}
  acrobot: {data: {generator: Acrobot, transitions: 5000, grid: 2, sigma: 0.5}}
metric: {name: mspbe, goal: minimize}
budget: {passes: 21600}     # 48 trainings for each of the 15 cells
passes: 30
confirm: {top: 3, seeds: 10}
parameters:                 # a learner gets those that it declares
  sigma_theta: {min: 1e-5, max: 10, log: true}
  sigma_omega: {min: 1e-5, max: 10, log: true}
