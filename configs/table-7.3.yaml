title: "Table 7.3: choosing the inputs and the flattening together"
notes: >
  The error is G − σ². ALICE uses each flattening's own learning matrix. Sequential starts from a
  random flattening, and at each step keeps the best of one draw for each width, judged together with
  the rows that it has.

trial: ../experiments/active_design.py:strategies
seed: 0
trials: 1000
quick: {trials: 100}

settings:
  deviation: 0.05
  step: 10
grid:
  n: [100, 150, 200, 250]

metrics:
  error: {scale: 1000}

claims:
  - text: The ensemble is significantly better than every other strategy
    metric: error
    lower: Ensemble
    than: [Passive, Sequential, Batch]
  - {text: Sequential beats passive learning, metric: error, lower: Sequential, than: [Passive]}
  - {text: Batch beats passive learning, metric: error, lower: Batch, than: [Passive]}

published:
  - {setting: {n: 100}, method: Passive, metric: error, mean: 5.92, sd: 3.28, trials: 1000}
  - {setting: {n: 100}, method: Sequential, metric: error, mean: 5.57, sd: 2.75, trials: 1000}
  - {setting: {n: 100}, method: Batch, metric: error, mean: 5.65, sd: 2.92, trials: 1000}
  - {setting: {n: 100}, method: Ensemble, metric: error, mean: 5.12, sd: 2.5, trials: 1000}
  - {setting: {n: 150}, method: Passive, metric: error, mean: 4.77, sd: 2.18, trials: 1000}
  - {setting: {n: 150}, method: Sequential, metric: error, mean: 4.43, sd: 1.77, trials: 1000}
  - {setting: {n: 150}, method: Batch, metric: error, mean: 4.64, sd: 1.91, trials: 1000}
  - {setting: {n: 150}, method: Ensemble, metric: error, mean: 4.11, sd: 1.55, trials: 1000}
  - {setting: {n: 200}, method: Passive, metric: error, mean: 4.21, sd: 1.75, trials: 1000}
  - {setting: {n: 200}, method: Sequential, metric: error, mean: 3.89, sd: 1.4, trials: 1000}
  - {setting: {n: 200}, method: Batch, metric: error, mean: 4.19, sd: 1.6, trials: 1000}
  - {setting: {n: 200}, method: Ensemble, metric: error, mean: 3.68, sd: 1.19, trials: 1000}
  - {setting: {n: 250}, method: Passive, metric: error, mean: 3.78, sd: 1.32, trials: 1000}
  - {setting: {n: 250}, method: Sequential, metric: error, mean: 3.47, sd: 1.02, trials: 1000}
  - {setting: {n: 250}, method: Batch, metric: error, mean: 3.91, sd: 1.42, trials: 1000}
  - {setting: {n: 250}, method: Ensemble, metric: error, mean: 3.35, sd: 0.92, trials: 1000}
