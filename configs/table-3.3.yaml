title: "Table 3.3: the graph classifier under covariate shift"
notes: >
  Each trial selects from 1,000 rows, and the error is taken on the unlabelled ones: fresh rows of
  the population for type 1, and the rejected rows for type 2. The book's 0.6 is read as the sd. The
  book is silent on the rest: five folds, scored by the weighted squared loss; Gaussian kernel
  density estimates; and, for RL2's SVM, the median width. Gaussian edge weights have a floor of
  0.0001.

trial: ../experiments/graph_regularization.py:trial
figure: ../experiments/graph_regularization.py:figure
vectorize: false  # the number of selected rows varies
seed: 0
trials: 20
quick: {trials: 5}

settings:
  selection: covariate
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
  - text: No combination is significantly better than SL+SR
    check: ../experiments/graph_regularization.py:none_beats_the_standard
  - text: RL2 is worse than SL, but by under a point
    check: ../experiments/graph_regularization.py:dropping_labels_costs_a_little
  - text: Unlabelled data of type 2 give higher errors
    check: ../experiments/graph_regularization.py:rejected_rows_are_harder

published:
  - {setting: {unlabelled: 1}, method: SL+SR, metric: min. test error, mean: 4.7, sd: 0.9, trials: 20}
  - {setting: {unlabelled: 1}, method: RL1+SR, metric: min. test error, mean: 4.7, sd: 0.8, trials: 20}
  - {setting: {unlabelled: 1}, method: RL2+SR, metric: min. test error, mean: 5.0, sd: 0.9, trials: 20}
  - {setting: {unlabelled: 1}, method: SL+AR, metric: min. test error, mean: 4.7, sd: 0.9, trials: 20}
  - {setting: {unlabelled: 1}, method: RL1+AR, metric: min. test error, mean: 4.7, sd: 0.8, trials: 20}
  - {setting: {unlabelled: 1}, method: RL2+AR, metric: min. test error, mean: 4.9, sd: 0.8, trials: 20}
  - {setting: {unlabelled: 1}, method: SL+SR, metric: error from CV, mean: 5.3, sd: 0.9, trials: 20}
  - {setting: {unlabelled: 1}, method: RL1+SR, metric: error from CV, mean: 5.4, sd: 1.1, trials: 20}
  - {setting: {unlabelled: 1}, method: RL2+SR, metric: error from CV, mean: 5.7, sd: 1.0, trials: 20}
  - {setting: {unlabelled: 1}, method: SL+AR, metric: error from CV, mean: 5.4, sd: 0.9, trials: 20}
  - {setting: {unlabelled: 1}, method: RL1+AR, metric: error from CV, mean: 5.4, sd: 0.8, trials: 20}
  - {setting: {unlabelled: 1}, method: RL2+AR, metric: error from CV, mean: 5.6, sd: 1.1, trials: 20}
  - {setting: {unlabelled: 2}, method: SL+SR, metric: min. test error, mean: 6.1, sd: 1.1, trials: 20}
  - {setting: {unlabelled: 2}, method: RL1+SR, metric: min. test error, mean: 6.2, sd: 1.1, trials: 20}
  - {setting: {unlabelled: 2}, method: RL2+SR, metric: min. test error, mean: 6.5, sd: 1.2, trials: 20}
  - {setting: {unlabelled: 2}, method: SL+AR, metric: min. test error, mean: 6.2, sd: 1.0, trials: 20}
  - {setting: {unlabelled: 2}, method: RL1+AR, metric: min. test error, mean: 6.1, sd: 1.0, trials: 20}
  - {setting: {unlabelled: 2}, method: RL2+AR, metric: min. test error, mean: 6.4, sd: 1.2, trials: 20}
  - {setting: {unlabelled: 2}, method: SL+SR, metric: error from CV, mean: 6.8, sd: 1.3, trials: 20}
  - {setting: {unlabelled: 2}, method: RL1+SR, metric: error from CV, mean: 6.9, sd: 1.4, trials: 20}
  - {setting: {unlabelled: 2}, method: RL2+SR, metric: error from CV, mean: 7.2, sd: 1.2, trials: 20}
  - {setting: {unlabelled: 2}, method: SL+AR, metric: error from CV, mean: 6.7, sd: 1.1, trials: 20}
  - {setting: {unlabelled: 2}, method: RL1+AR, metric: error from CV, mean: 6.7, sd: 1.1, trials: 20}
  - {setting: {unlabelled: 2}, method: RL2+AR, metric: error from CV, mean: 7.1, sd: 1.2, trials: 20}
