title: "Figure 3.4: the selected and the rejected rows under covariate shift"
notes: >
  The positive class is the one around (1, 0). The figure shows the first trial. The book prints no
  values for it.

trial: ../experiments/selection_index.py:sample
figure: ../experiments/selection_index.py:split
seed: 0
trials: 20

settings:
  selection: covariate
  size: 1000

metrics:
  share: {scale: 100, best: none}
  share of positives: {scale: 100, best: none}
  error of the best rule: {scale: 100, best: none}
  tilt of the labels: {scale: 100, best: none}

claims:
  - text: Selection favours one class
    metric: share of positives
    lower: selected
    than: [population]
  - text: Rejected rows lie nearer the boundary, so their labels are noisier
    metric: error of the best rule
    lower: population
    than: [rejected]
