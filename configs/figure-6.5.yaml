title: "Figure 6.5: two-stage active learning, with and without IC_w"
notes: >
  `divergence` is the Kullback-Leibler divergence from the truth to the best model. The book gives
  neither its range, nor the widths ξ, nor the λ that were tried; λ goes in steps of 0.1. The three
  methods share their first rows. Bars in (a) and (b) are 95% intervals.

trial: ../experiments/active_likelihood.py:two_stage
figure: ../experiments/active_likelihood.py:two_stage_figure
seed: 0
trials: 1000
quick: {trials: 200}

settings:
  n: 100
  first: 30
  widths: [0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7, 0.8, 0.9, 1.0, 1.2, 1.5, 2.0]
grid:
  divergence: [0.0, 0.0025, 0.005, 0.01, 0.02, 0.04, 0.08]

metrics:
  λ: {best: none}

claims:
  - text: Very close to the model, ols beats actIC
    metric: loss
    lower: ols
    than: [actIC]
    where: {divergence: 0.0}
  - text: Beyond a divergence of 0.005, actIC beats ols
    metric: loss
    lower: actIC
    than: [ols]
    where: {divergence: [0.01, 0.02, 0.04, 0.08]}
  - text: Close to the model, actIC beats act
    metric: loss
    lower: actIC
    than: [act]
    where: {divergence: 0.0}
  - text: Beyond a divergence of 0.01, act beats actIC
    metric: loss
    lower: act
    than: [actIC]
    where: {divergence: [0.02, 0.04, 0.08]}
  - text: The chosen λ rises with the divergence, from nearer 0 to nearer 1
    check: ../experiments/active_likelihood.py:flattening_grows
