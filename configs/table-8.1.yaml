title: "Table 8.1: three weightings of biased samples from 15 benchmark sets"
notes: >
  The test error is the share of wrong labels in rows 5a to 7b (SVM), and the normalised mean squared
  error elsewhere (kernel ridge regression, with no intercept as in (8.9)).
  Features and real targets are standardised first. PCA(a, b, s) is a
  bell of height 1 on the first component under the kernel exp(−s·distance²), found from 512 rows and
  given a random sign in each trial; what the book calls its variance is read as its standard
  deviation. The label +1 is a death in Haberman, and the second digit in USPS. USPS has 500
  training rows. All methods share the settings that unweighted cross-validation chooses.
  Importance sampling weighs a row by 1 / P(selected), unscaled. KMM has no ridge, a slack of
  (√n − 1)/√n and the learner's width. "default" is shiftlab's weights.estimate, with no overlap
  check, and is not in the book.

trial: ../experiments/biased_benchmarks.py:trial
data: ../experiments/biased_benchmarks.py:load
figure: ../experiments/benchmark_report.py:figure
vectorize: false
seed: 0
trials: 20
quick: {trials: 2}
fewer_trials:  # the regressions
  - trials: 10
    where:
      row: [1 Abalone, 2 CA Housing, 3 Delta Ailerons, 4 Ailerons, 8 Bank8FM, 9 Bank32nh, 10 cpu-act,
        11 cpu-small, 12 Delta Ailerons, 13 Boston, 14 kin8nm, 15 puma8nh]

settings:
  widths: [0.1, 1.0, 10.0, 100.0, 1000.0]
  costs: [0.1, 1.0, 10.0, 100.0, 1000.0]
  penalties: [0.001, 0.01, 0.1, 1.0, 10.0]
  folds: 10
  bound: 1000.0
  rows:
    1 Abalone: {data: abalone, train_size: 2000, scheme: label, bias: [1, 10]}
    2 CA Housing: {data: cal_housing, train_size: 8000, scheme: PCA, bias: [10, 5, 0.1]}
    3 Delta Ailerons: {data: delta_ailerons, train_size: 4000, scheme: label, bias: [1, 10]}
    4 Ailerons: {data: ailerons, train_size: 7154, scheme: PCA, bias: [1000, 4, 0.1]}
    5a Haberman: {data: haberman, train_size: 150, scheme: label, bias: [0.2, 0.8]}
    5b Haberman: {data: haberman, train_size: 150, scheme: PCA, bias: [2, 2, 0.01]}
    6a USPS 6 vs 8: {data: usps 6 8, train_size: 500, scheme: simple label, bias: [0.1, 0.9]}
    6b USPS 6 vs 8: {data: usps 6 8, train_size: 500, scheme: PCA, bias: [3, 3, 0.0078125]}
    7a USPS 3 vs 9: {data: usps 3 9, train_size: 500, scheme: simple label, bias: [0.1, 0.9]}
    7b USPS 3 vs 9: {data: usps 3 9, train_size: 500, scheme: PCA, bias: [3, 3, 0.0078125]}
    8 Bank8FM: {data: bank8FM, train_size: 4500, scheme: PCA, bias: [3, 6, 0.1]}
    9 Bank32nh: {data: bank32nh, train_size: 4500, scheme: PCA, bias: [3, 6, 0.01]}
    10 cpu-act: {data: cpu_act, train_size: 4000, scheme: PCA, bias: [4, 2, 1.0e-12]}
    11 cpu-small: {data: cpu_small, train_size: 4000, scheme: PCA, bias: [4, 2, 1.0e-12]}
    12 Delta Ailerons: {data: delta_ailerons, train_size: 4000, scheme: PCA, bias: [1000, 4, 0.1]}
    13 Boston: {data: boston, train_size: 300, scheme: PCA, bias: [2, 4, 1.0e-4]}
    14 kin8nm: {data: kin8nm, train_size: 5000, scheme: PCA, bias: [8, 5, 0.1]}
    15 puma8nh: {data: puma8NH, train_size: 4499, scheme: PCA, bias: [4, 4, 0.1]}

grid:
  row:
    - 1 Abalone
    - 2 CA Housing
    - 3 Delta Ailerons
    - 4 Ailerons
    - 5a Haberman
    - 5b Haberman
    - 6a USPS 6 vs 8
    - 6b USPS 6 vs 8
    - 7a USPS 3 vs 9
    - 7b USPS 3 vs 9
    - 8 Bank8FM
    - 9 Bank32nh
    - 10 cpu-act
    - 11 cpu-small
    - 12 Delta Ailerons
    - 13 Boston
    - 14 kin8nm
    - 15 puma8nh

metrics:
  effective size: {best: none}

published:
  - {setting: {row: 1 Abalone}, method: unweighted, metric: selected, mean: 973, trials: 10}
  - {setting: {row: 1 Abalone}, method: unweighted, metric: test error, mean: 0.83, se: 0.02, trials: 10}
  - {setting: {row: 1 Abalone}, method: importance sampling, metric: test error, mean: 0.80, se: 0.04, trials: 10}
  - {setting: {row: 1 Abalone}, method: KMM, metric: test error, mean: 0.83, se: 0.03, trials: 10}
  - {setting: {row: 2 CA Housing}, method: unweighted, metric: selected, mean: 1591, trials: 10}
  - {setting: {row: 2 CA Housing}, method: unweighted, metric: test error, mean: 0.694, se: 0.005, trials: 10}
  - {setting: {row: 2 CA Housing}, method: importance sampling, metric: test error, mean: 0.684, se: 0.009, trials: 10}
  - {setting: {row: 2 CA Housing}, method: KMM, metric: test error, mean: 0.728, se: 0.007, trials: 10}
  - {setting: {row: 3 Delta Ailerons}, method: unweighted, metric: selected, mean: 1980, trials: 10}
  - {setting: {row: 3 Delta Ailerons}, method: unweighted, metric: test error, mean: 0.64, se: 0.01, trials: 10}
  - {setting: {row: 3 Delta Ailerons}, method: importance sampling, metric: test error, mean: 0.405, se: 0.009, trials: 10}
  - {setting: {row: 3 Delta Ailerons}, method: KMM, metric: test error, mean: 0.613, se: 0.008, trials: 10}
  - {setting: {row: 4 Ailerons}, method: unweighted, metric: selected, mean: 726, trials: 10}
  - {setting: {row: 4 Ailerons}, method: unweighted, metric: test error, mean: 0.25, se: 0.04, trials: 10}
  - {setting: {row: 4 Ailerons}, method: importance sampling, metric: test error, mean: 0.27, se: 0.04, trials: 10}
  - {setting: {row: 4 Ailerons}, method: KMM, metric: test error, mean: 0.24, se: 0.03, trials: 10}
  - {setting: {row: 5a Haberman}, method: unweighted, metric: selected, mean: 89, trials: 20}
  - {setting: {row: 5a Haberman}, method: unweighted, metric: test error, mean: 0.30, se: 0.02, trials: 20}
  - {setting: {row: 5a Haberman}, method: importance sampling, metric: test error, mean: 0.32, se: 0.02, trials: 20}
  - {setting: {row: 5a Haberman}, method: KMM, metric: test error, mean: 0.33, se: 0.01, trials: 20}
  - {setting: {row: 5b Haberman}, method: unweighted, metric: selected, mean: 82, trials: 20}
  - {setting: {row: 5b Haberman}, method: unweighted, metric: test error, mean: 0.266, se: 0.008, trials: 20}
  - {setting: {row: 5b Haberman}, method: importance sampling, metric: test error, mean: 0.318, se: 0.008, trials: 20}
  - {setting: {row: 5b Haberman}, method: KMM, metric: test error, mean: 0.33, se: 0.02, trials: 20}
  - {setting: {row: 6a USPS 6 vs 8}, method: unweighted, metric: selected, mean: 264, trials: 20}
  - {setting: {row: 6a USPS 6 vs 8}, method: unweighted, metric: test error, mean: 0.035, se: 0.004, trials: 20}
  - {setting: {row: 6a USPS 6 vs 8}, method: importance sampling, metric: test error, mean: 0.034, se: 0.004, trials: 20}
  - {setting: {row: 6a USPS 6 vs 8}, method: KMM, metric: test error, mean: 0.047, se: 0.004, trials: 20}
  - {setting: {row: 6b USPS 6 vs 8}, method: unweighted, metric: selected, mean: 169, trials: 20}
  - {setting: {row: 6b USPS 6 vs 8}, method: unweighted, metric: test error, mean: 0.17, se: 0.04, trials: 20}
  - {setting: {row: 6b USPS 6 vs 8}, method: importance sampling, metric: test error, mean: 0.19, se: 0.05, trials: 20}
  - {setting: {row: 6b USPS 6 vs 8}, method: KMM, metric: test error, mean: 0.19, se: 0.04, trials: 20}
  - {setting: {row: 7a USPS 3 vs 9}, method: unweighted, metric: selected, mean: 261, trials: 20}
  - {setting: {row: 7a USPS 3 vs 9}, method: unweighted, metric: test error, mean: 0.020, se: 0.004, trials: 20}
  - {setting: {row: 7a USPS 3 vs 9}, method: importance sampling, metric: test error, mean: 0.014, se: 0.002, trials: 20}
  - {setting: {row: 7a USPS 3 vs 9}, method: KMM, metric: test error, mean: 0.020, se: 0.003, trials: 20}
  - {setting: {row: 7b USPS 3 vs 9}, method: unweighted, metric: selected, mean: 165, trials: 20}
  - {setting: {row: 7b USPS 3 vs 9}, method: unweighted, metric: test error, mean: 0.15, se: 0.03, trials: 20}
  - {setting: {row: 7b USPS 3 vs 9}, method: importance sampling, metric: test error, mean: 0.056, se: 0.007, trials: 20}
  - {setting: {row: 7b USPS 3 vs 9}, method: KMM, metric: test error, mean: 0.08, se: 0.02, trials: 20}
  - {setting: {row: 8 Bank8FM}, method: unweighted, metric: selected, mean: 589, trials: 10}
  - {setting: {row: 8 Bank8FM}, method: unweighted, metric: test error, mean: 0.10, se: 0.02, trials: 10}
  - {setting: {row: 8 Bank8FM}, method: importance sampling, metric: test error, mean: 0.12, se: 0.02, trials: 10}
  - {setting: {row: 8 Bank8FM}, method: KMM, metric: test error, mean: 0.068, se: 0.003, trials: 10}
  - {setting: {row: 9 Bank32nh}, method: unweighted, metric: selected, mean: 673, trials: 10}
  - {setting: {row: 9 Bank32nh}, method: unweighted, metric: test error, mean: 0.523, se: 0.008, trials: 10}
  - {setting: {row: 9 Bank32nh}, method: importance sampling, metric: test error, mean: 0.54, se: 0.03, trials: 10}
  - {setting: {row: 9 Bank32nh}, method: KMM, metric: test error, mean: 0.555, se: 0.008, trials: 10}
  - {setting: {row: 10 cpu-act}, method: unweighted, metric: selected, mean: 1672, trials: 10}
  - {setting: {row: 10 cpu-act}, method: unweighted, metric: test error, mean: 0.09, se: 0.03, trials: 10}
  - {setting: {row: 10 cpu-act}, method: importance sampling, metric: test error, mean: 0.08, se: 0.03, trials: 10}
  - {setting: {row: 10 cpu-act}, method: KMM, metric: test error, mean: 0.10, se: 0.02, trials: 10}
  - {setting: {row: 11 cpu-small}, method: unweighted, metric: selected, mean: 1674, trials: 10}
  - {setting: {row: 11 cpu-small}, method: unweighted, metric: test error, mean: 0.32, se: 0.09, trials: 10}
  - {setting: {row: 11 cpu-small}, method: importance sampling, metric: test error, mean: 0.15, se: 0.07, trials: 10}
  - {setting: {row: 11 cpu-small}, method: KMM, metric: test error, mean: 0.11, se: 0.02, trials: 10}
  - {setting: {row: 12 Delta Ailerons}, method: unweighted, metric: selected, mean: 511, trials: 10}
  - {setting: {row: 12 Delta Ailerons}, method: unweighted, metric: test error, mean: 0.38, se: 0.02, trials: 10}
  - {setting: {row: 12 Delta Ailerons}, method: importance sampling, metric: test error, mean: 0.41, se: 0.03, trials: 10}
  - {setting: {row: 12 Delta Ailerons}, method: KMM, metric: test error, mean: 0.44, se: 0.03, trials: 10}
  - {setting: {row: 13 Boston}, method: unweighted, metric: selected, mean: 100, trials: 10}
  - {setting: {row: 13 Boston}, method: unweighted, metric: test error, mean: 0.63, se: 0.08, trials: 10}
  - {setting: {row: 13 Boston}, method: importance sampling, metric: test error, mean: 0.5, se: 0.2, trials: 10}
  - {setting: {row: 13 Boston}, method: KMM, metric: test error, mean: 0.50, se: 0.04, trials: 10}
  - {setting: {row: 14 kin8nm}, method: unweighted, metric: selected, mean: 292, trials: 10}
  - {setting: {row: 14 kin8nm}, method: unweighted, metric: test error, mean: 1.0, se: 0.3, trials: 10}
  - {setting: {row: 14 kin8nm}, method: importance sampling, metric: test error, mean: 0.72, se: 0.02, trials: 10}
  - {setting: {row: 14 kin8nm}, method: KMM, metric: test error, mean: 0.74, se: 0.04, trials: 10}
  - {setting: {row: 15 puma8nh}, method: unweighted, metric: selected, mean: 685, trials: 10}
  - {setting: {row: 15 puma8nh}, method: unweighted, metric: test error, mean: 0.75, se: 0.03, trials: 10}
  - {setting: {row: 15 puma8nh}, method: importance sampling, metric: test error, mean: 0.83, se: 0.06, trials: 10}
  - {setting: {row: 15 puma8nh}, method: KMM, metric: test error, mean: 0.75, se: 0.02, trials: 10}

claims:
  - text: Importance sampling helps in rows 3, 7a, 7b, 11, 13 and 14
    metric: test error
    lower: importance sampling
    than: [unweighted]
    where:
      row: [3 Delta Ailerons, 7a USPS 3 vs 9, 7b USPS 3 vs 9, 11 cpu-small, 13 Boston, 14 kin8nm]
  - text: KMM helps in rows 7b, 8, 11, 13 and 14
    metric: test error
    lower: KMM
    than: [unweighted]
    where:
      row: [7b USPS 3 vs 9, 8 Bank8FM, 11 cpu-small, 13 Boston, 14 kin8nm]
  - text: Importance sampling hurts in rows 5b, 12 and 15
    metric: test error
    lower: unweighted
    than: [importance sampling]
    where:
      row: [5b Haberman, 12 Delta Ailerons, 15 puma8nh]
  - text: KMM hurts in rows 2, 5b, 6a and 12
    metric: test error
    lower: unweighted
    than: [KMM]
    where:
      row: [2 CA Housing, 5b Haberman, 6a USPS 6 vs 8, 12 Delta Ailerons]
  - text: The three methods differ little in rows 1, 4, 5a, 6b, 9 and 10
    check: ../experiments/benchmark_report.py:little_difference
  - text: With cross-validated settings, weighting does not help in most rows
    check: ../experiments/benchmark_report.py:seldom_helps
