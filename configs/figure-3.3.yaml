title: "Figure 3.3: the test distribution of §3.7"
notes: >
  The book's 0.6 is read as the sd, so the Bayes error is 4.78%. The selected rows are Table 3.2's
  random half. The figure shows the first trial. The book prints no values for it.

trial: ../experiments/selection_index.py:sample
figure: ../experiments/selection_index.py:population
seed: 0
trials: 20

settings:
  selection: random
  size: 5000

metrics:
  share: {scale: 100, best: none}
  share of positives: {scale: 100, best: none}
  error of the best rule: {scale: 100, best: none}
  tilt of the labels: {scale: 100, best: none}

claims:
  - text: The two classes are equally likely
    check: ../experiments/selection_index.py:classes_are_even
