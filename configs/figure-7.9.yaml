title: "Figure 7.9: the best design depends on the model, and the chosen model drifts"
notes: >
  The setting is that of Table 7.3. Panel (a) has n rows from each width, and panel (b) follows the
  sequential strategy up to `total` rows.

trial: ../experiments/active_design.py:dilemma
figure: ../experiments/active_design.py:dilemma_figure
seed: 0
trials: 1000
quick: {trials: 200}

settings:
  deviation: 0.05
  n: 100
  total: 250
  step: 10

claims:
  - text: The best width depends strongly on the flattening
    check: ../experiments/active_design.py:best_width_depends
  - text: With no weighting, a width of about 1.1 is best
    check: ../experiments/active_design.py:best_for_ols
  - text: The sequential strategy moves from a small flattening to a larger one
    check: ../experiments/active_design.py:model_drifts
