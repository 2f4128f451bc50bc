title: "Figure 7.4: lines fitted with three flattenings"
notes: >
  The panels show the first trial, with the true importance. The book does not give the example's
  size, and shows one draw; the mean errors over many are added.

trial: ../experiments/sinc_selection.py:flattenings
figure: ../experiments/sinc_selection.py:flattenings_figure
seed: 0
trials: 1000

settings:
  n: 100
  powers: [0.0, 0.5, 1.0]

claims:
  - text: A flattening between the extremes fits the test region best
    metric: error
    lower: λ = 0.5
    than: [λ = 0, λ = 1]
