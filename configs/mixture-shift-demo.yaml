title: "§1.10: a Gaussian-process mixture on contaminated training data"
notes: >
  The book describes the method and runs no experiment. The data come from
  `sl.datasets.contamination`, where `share` of the training rows follow a second curve. Excess error
  is the mean squared distance from the test source's curve at the test rows. All methods run at
  their defaults, and the last is told each row's source.

trial: ../experiments/contamination.py:trial
figure: ../experiments/contamination.py:figure
seed: 0
trials: 20
quick: {trials: 3}
vectorize: false

settings:
  n_train: 200
  n_test: 200
grid:
  share: [0.0, 0.2, 0.4, 0.6]

claims:
  - text: On contaminated data, the mixture beats a plain Gaussian process
    metric: excess error
    lower: mixture
    than: [plain GP]
    where: {share: [0.2, 0.4, 0.6]}
  - text: It recovers the test source, which closes over 90% of the gap to a fit that knows the sources
    check: ../experiments/contamination.py:recovers_the_source
  - text: Without contamination, the mixture does worse than a plain Gaussian process, as the book warns that it may
    metric: excess error
    lower: plain GP
    than: [mixture]
    where: {share: 0.0}
