title: "Table 3.2: the graph classifier under random selection"
notes: >
  Each trial selects from 1,000 rows, and the error is taken on the unlabelled ones: fresh rows of
  the population for type 1, and the rejected rows for type 2. The book's 0.6 is read as the sd. The
  book is silent on the rest: five folds, scored by the weighted squared loss; Gaussian kernel
  density estimates; and, for RL2's SVM, the median width. Gaussian edge weights have a floor of
  0.0001. Half of the rows are selected; the book gives no rate. Its errors for type 1 are below the
  Bayes error of 4.78%.

trial: ../experiments/graph_regularization.py:trial
figure: ../experiments/graph_regularization.py:figure
vectorize: false  # the number of selected rows varies
seed: 0
trials: 20
quick: {trials: 5}

settings:
  selection: random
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
  - text: Reweighting the loss or the regulariser makes no difference
    check: ../experiments/graph_regularization.py:reweighting_changes_nothing
  - text: RL2 is not significantly worse, though it drops labels
    check: ../experiments/graph_regularization.py:dropping_labels_costs_nothing

published:
  - {setting: {unlabelled: 1}, method: SL+SR, metric: min. test error, mean: 4.1, sd: 0.7, trials: 20}
  - {setting: {unlabelled: 1}, method: RL1+SR, metric: min. test error, mean: 4.1, sd: 0.8, trials: 20}
  - {setting: {unlabelled: 1}, method: RL2+SR, metric: min. test error, mean: 4.1, sd: 0.7, trials: 20}
  - {setting: {unlabelled: 1}, method: SL+AR, metric: min. test error, mean: 4.1, sd: 0.8, trials: 20}
  - {setting: {unlabelled: 1}, method: RL1+AR, metric: min. test error, mean: 4.1, sd: 0.8, trials: 20}
  - {setting: {unlabelled: 1}, method: RL2+AR, metric: min. test error, mean: 4.1, sd: 0.7, trials: 20}
  - {setting: {unlabelled: 1}, method: SL+SR, metric: error from CV, mean: 4.4, sd: 0.8, trials: 20}
  - {setting: {unlabelled: 1}, method: RL1+SR, metric: error from CV, mean: 4.4, sd: 0.8, trials: 20}
  - {setting: {unlabelled: 1}, method: RL2+SR, metric: error from CV, mean: 4.7, sd: 0.9, trials: 20}
  - {setting: {unlabelled: 1}, method: SL+AR, metric: error from CV, mean: 4.5, sd: 0.8, trials: 20}
  - {setting: {unlabelled: 1}, method: RL1+AR, metric: error from CV, mean: 4.5, sd: 0.8, trials: 20}
  - {setting: {unlabelled: 1}, method: RL2+AR, metric: error from CV, mean: 4.7, sd: 1.0, trials: 20}
  - {setting: {unlabelled: 2}, method: SL+SR, metric: min. test error, mean: 4.3, sd: 1.0, trials: 20}
  - {setting: {unlabelled: 2}, method: RL1+SR, metric: min. test error, mean: 4.3, sd: 1.0, trials: 20}
  - {setting: {unlabelled: 2}, method: RL2+SR, metric: min. test error, mean: 4.4, sd: 1.1, trials: 20}
  - {setting: {unlabelled: 2}, method: SL+AR, metric: min. test error, mean: 4.3, sd: 0.9, trials: 20}
  - {setting: {unlabelled: 2}, method: RL1+AR, metric: min. test error, mean: 4.3, sd: 1.0, trials: 20}
  - {setting: {unlabelled: 2}, method: RL2+AR, metric: min. test error, mean: 4.4, sd: 1.1, trials: 20}
  - {setting: {unlabelled: 2}, method: SL+SR, metric: error from CV, mean: 4.9, sd: 1.1, trials: 20}
  - {setting: {unlabelled: 2}, method: RL1+SR, metric: error from CV, mean: 4.8, sd: 1.0, trials: 20}
  - {setting: {unlabelled: 2}, method: RL2+SR, metric: error from CV, mean: 4.9, sd: 1.1, trials: 20}
  - {setting: {unlabelled: 2}, method: SL+AR, metric: error from CV, mean: 4.9, sd: 1.1, trials: 20}
  - {setting: {unlabelled: 2}, method: RL1+AR, metric: error from CV, mean: 4.9, sd: 1.0, trials: 20}
  - {setting: {unlabelled: 2}, method: RL2+AR, metric: error from CV, mean: 5.0, sd: 1.1, trials: 20}
