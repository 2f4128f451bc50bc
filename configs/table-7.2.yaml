title: "Table 7.2: the test error after choosing the training inputs by each criterion"
notes: >
  The error is G − σ², and `deviation` is δ. ALICE and VOLS draw fresh inputs for each width and keep
  the winning draw. The book does not give the size of FEBV's first stage: 20 rows was fitted to its
  table by an independent program. The printed deviation of VOLS at δ = 0.05, 7.4, is a misprint for
  about 70, and is left out.

trial: ../experiments/active_design.py:criteria
seed: 0
trials: 1000

settings:
  n: 100
  first: 20
grid:
  deviation: [0.0, 0.005, 0.05]

metrics:
  error: {scale: 1000}

claims:
  - text: With a correct model, VOLS is best
    metric: error
    lower: VOLS
    than: [ALICE, FEVO, FEVO*, FEBV, Passive]
    where: {deviation: 0.0}
  - text: With any model error, ALICE beats VOLS
    metric: error
    lower: ALICE
    than: [VOLS]
    where: {deviation: [0.005, 0.05]}
  - {text: ALICE beats FEVO, metric: error, lower: ALICE, than: [FEVO, FEVO*]}
  - {text: ALICE beats FEBV and passive learning, metric: error, lower: ALICE, than: [FEBV, Passive]}
  - {text: FEVO beats passive learning, metric: error, lower: FEVO, than: [Passive]}
  - {text: FEBV beats passive learning, metric: error, lower: FEBV, than: [Passive]}

published:
  - {setting: {deviation: 0.0}, method: ALICE, metric: error, mean: 2.08, sd: 1.95, trials: 1000}
  - {setting: {deviation: 0.0}, method: FEVO, metric: error, mean: 2.4, sd: 2.15, trials: 1000}
  - {setting: {deviation: 0.0}, method: FEVO*, metric: error, mean: 2.32, sd: 2.02, trials: 1000}
  - {setting: {deviation: 0.0}, method: FEBV, metric: error, mean: 3.09, sd: 3.03, trials: 1000}
  - {setting: {deviation: 0.0}, method: VOLS, metric: error, mean: 1.31, sd: 1.7, trials: 1000}
  - {setting: {deviation: 0.0}, method: Passive, metric: error, mean: 3.11, sd: 2.78, trials: 1000}
  - {setting: {deviation: 0.005}, method: ALICE, metric: error, mean: 2.1, sd: 1.96, trials: 1000}
  - {setting: {deviation: 0.005}, method: FEVO, metric: error, mean: 2.43, sd: 2.15, trials: 1000}
  - {setting: {deviation: 0.005}, method: FEVO*, metric: error, mean: 2.35, sd: 2.02, trials: 1000}
  - {setting: {deviation: 0.005}, method: FEBV, metric: error, mean: 3.13, sd: 3.0, trials: 1000}
  - {setting: {deviation: 0.005}, method: VOLS, metric: error, mean: 2.53, sd: 2.23, trials: 1000}
  - {setting: {deviation: 0.005}, method: Passive, metric: error, mean: 3.14, sd: 2.78, trials: 1000}
  - {setting: {deviation: 0.05}, method: ALICE, metric: error, mean: 4.61, sd: 2.12, trials: 1000}
  - {setting: {deviation: 0.05}, method: FEVO, metric: error, mean: 4.89, sd: 2.26, trials: 1000}
  - {setting: {deviation: 0.05}, method: FEVO*, metric: error, mean: 4.84, sd: 2.14, trials: 1000}
  - {setting: {deviation: 0.05}, method: FEBV, metric: error, mean: 5.95, sd: 3.58, trials: 1000}
  - {setting: {deviation: 0.05}, method: VOLS, metric: error, mean: 124, trials: 1000}
  - {setting: {deviation: 0.05}, method: Passive, metric: error, mean: 6.01, sd: 3.43, trials: 1000}
