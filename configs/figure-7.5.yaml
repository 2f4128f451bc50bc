title: "Figure 7.5: the targets and the input densities of Table 7.2"
notes: >
  `deviation` is δ. The distance is the norm (7.5) of what the best quadratic leaves of the target.
  FEVO's closed-form density is added.

trial: ../experiments/active_design.py:setting
figure: ../experiments/active_design.py:setting_figure

grid:
  deviation: [0.0, 0.005, 0.05]

metrics:
  distance: {best: none}

claims:
  - text: The residual is orthogonal to the model and has a norm of 1
    check: ../experiments/active_design.py:distance_is_deviation
