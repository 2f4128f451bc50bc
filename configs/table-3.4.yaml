title: "Table 3.4: the graph classifier under general selection bias"
notes: >
  Each trial selects from 1,000 rows, and the error is taken on the unlabelled ones: fresh rows of
  the population for type 1, and the rejected rows for type 2. The book's 0.6 is read as the sd. The
  book is silent on the rest: five folds, scored by the weighted squared loss; Gaussian kernel
  density estimates; and, for RL2's SVM, the median width. Gaussian edge weights have a floor of
  0.0001. The book does not give the vector w of its selection; it is (1, 1) here. Where that
  selection asks for more rows of a class than exist, p(+ | x, s = 0) is clipped to [0, 1].

trial: ../experiments/graph_regularization.py:trial
figure: ../experiments/graph_regularization.py:figure
vectorize: false  # the number of selected rows varies
seed: 0
trials: 20
quick: {trials: 5}

settings:
  selection: general
  size: 1000
  neighbors: [5, 10, 20, 40]
  smoothness: [0.0001, 0.01, 1.0, 100.0, 10000.0]
  folds: 5

grid:
  unlabelled: [1, 2]

metrics:
  min. test error: {scale: 100}
  error from CV: {scale: 100}

claims:
  - text: RL2+AR beats every combination without RL2
    metric: error from CV
    lower: RL2+AR
    than: [SL+SR, RL1+SR, SL+AR, RL1+AR]
  - text: RL2+SR beats every combination without RL2
    metric: error from CV
    lower: RL2+SR
    than: [SL+SR, RL1+SR, SL+AR, RL1+AR]
  - text: With RL2, AR is better than SR, but not significantly
    check: ../experiments/graph_regularization.py:adaptive_is_slightly_better
  - text: The least test errors are within a point of each other
    check: ../experiments/graph_regularization.py:least_errors_are_alike

published:
  - {setting: {unlabelled: 1}, method: SL+SR, metric: min. test error, mean: 5.0, sd: 0.8, trials: 20}
  - {setting: {unlabelled: 1}, method: RL1+SR, metric: min. test error, mean: 5.2, sd: 0.9, trials: 20}
  - {setting: {unlabelled: 1}, method: RL2+SR, metric: min. test error, mean: 4.9, sd: 0.7, trials: 20}
  - {setting: {unlabelled: 1}, method: SL+AR, metric: min. test error, mean: 5.0, sd: 0.8, trials: 20}
  - {setting: {unlabelled: 1}, method: RL1+AR, metric: min. test error, mean: 5.0, sd: 0.9, trials: 20}
  - {setting: {unlabelled: 1}, method: RL2+AR, metric: min. test error, mean: 4.8, sd: 0.8, trials: 20}
  - {setting: {unlabelled: 1}, method: SL+SR, metric: error from CV, mean: 7.3, sd: 2.0, trials: 20}
  - {setting: {unlabelled: 1}, method: RL1+SR, metric: error from CV, mean: 7.4, sd: 1.7, trials: 20}
  - {setting: {unlabelled: 1}, method: RL2+SR, metric: error from CV, mean: 6.4, sd: 3.8, trials: 20}
  - {setting: {unlabelled: 1}, method: SL+AR, metric: error from CV, mean: 7.6, sd: 1.8, trials: 20}
  - {setting: {unlabelled: 1}, method: RL1+AR, metric: error from CV, mean: 7.5, sd: 1.6, trials: 20}
  - {setting: {unlabelled: 1}, method: RL2+AR, metric: error from CV, mean: 5.3, sd: 0.8, trials: 20}
  - {setting: {unlabelled: 2}, method: SL+SR, metric: min. test error, mean: 5.7, sd: 1.4, trials: 20}
  - {setting: {unlabelled: 2}, method: RL1+SR, metric: min. test error, mean: 5.8, sd: 1.3, trials: 20}
  - {setting: {unlabelled: 2}, method: RL2+SR, metric: min. test error, mean: 5.6, sd: 1.0, trials: 20}
  - {setting: {unlabelled: 2}, method: SL+AR, metric: min. test error, mean: 5.5, sd: 1.3, trials: 20}
  - {setting: {unlabelled: 2}, method: RL1+AR, metric: min. test error, mean: 5.5, sd: 1.3, trials: 20}
  - {setting: {unlabelled: 2}, method: RL2+AR, metric: min. test error, mean: 5.2, sd: 0.8, trials: 20}
  - {setting: {unlabelled: 2}, method: SL+SR, metric: error from CV, mean: 9.0, sd: 3.0, trials: 20}
  - {setting: {unlabelled: 2}, method: RL1+SR, metric: error from CV, mean: 9.1, sd: 3.1, trials: 20}
  - {setting: {unlabelled: 2}, method: RL2+SR, metric: error from CV, mean: 6.3, sd: 1.1, trials: 20}
  - {setting: {unlabelled: 2}, method: SL+AR, metric: error from CV, mean: 9.1, sd: 3.2, trials: 20}
  - {setting: {unlabelled: 2}, method: RL1+AR, metric: error from CV, mean: 9.6, sd: 3.0, trials: 20}
  - {setting: {unlabelled: 2}, method: RL2+AR, metric: error from CV, mean: 6.0, sd: 0.9, trials: 20}
