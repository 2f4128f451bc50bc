title: "Figure 3.5: the selected and the rejected rows under general selection bias"
notes: >
  The book does not give the vector w of its selection; it is (1, 1) here. Where that selection asks
  for more rows of a class than exist, p(+ | x, s = 0) is clipped to [0, 1]. The figure shows the
  first trial. The book prints no values for it.

trial: ../experiments/selection_index.py:sample
figure: ../experiments/selection_index.py:split
seed: 0
trials: 20

settings:
  selection: general
  size: 1000

metrics:
  share: {scale: 100, best: none}
  share of positives: {scale: 100, best: none}
  error of the best rule: {scale: 100, best: none}
  tilt of the labels: {scale: 100, best: none}

claims:
  - text: Selection changes p(+ | x) too, and turns the boundary toward x₂
    metric: tilt of the labels
    lower: population
    than: [selected]
