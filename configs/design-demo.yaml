title: "A design tuned by gradient through ALICE, beside the grid of Table 7.2"
notes: >
  Not in the book. Newton's method tunes a normal density's mean and deviation, and the offset and
  deviation of a pair of normals. The error is G − σ².

data: ../experiments/active_demos.py:tune
trial: ../experiments/active_demos.py:tuned_designs
seed: 0
trials: 4000
quick: {trials: 400}

settings:
  n: 100
  deviation: 0.005

metrics:
  error: {scale: 1000}
  ALICE: {scale: 100}

claims:
  - text: A tuned design has a lower ALICE than the grid's best draw
    metric: ALICE
    lower: tuned normal
    than: [grid]
  - {text: It has a lower test error, metric: error, lower: tuned normal, than: [grid]}
