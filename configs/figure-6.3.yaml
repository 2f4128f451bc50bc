title: "Figure 6.3: choosing the flattening by IC_w"
notes: >
  The panels show the first trial. The model's variance is a parameter. The book's λ = 0.56 is from
  one draw, and is shown beside the mean over many.

trial: ../experiments/weighted_likelihood.py:flattening
figure: ../experiments/weighted_likelihood.py:flattening_figure
seed: 0
trials: 200

settings:
  n: 100
  steps: 51

metrics:
  slope: {best: none}
  λ: {best: none}
  first term: {best: none}
  second term: {best: none}

published:
  - {method: min IC, metric: λ, mean: 0.56, trials: 1}

claims:
  - text: As λ grows, the first term of IC_w falls and the second rises
    check: ../experiments/weighted_likelihood.py:terms_balance
  - text: They can balance at λ = 0.56
    check: ../experiments/weighted_likelihood.py:printed_choice_is_typical
