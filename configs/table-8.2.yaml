title: "Table 8.2: test error of a linear SVM on microarrays"
notes: >
  In Singh, a normal sample trains with chance 0.85 and a tumour with chance 0.15, and the rest are
  the test set. Each study is standardised on its
  own, gene by gene. Importance sampling weighs a row by 1 / P(selected). KMM has no ridge, a slack
  of (√n − 1)/√n and the median distance between training rows as its width. "default" is shiftlab's
  weights.estimate, with no overlap check, and is not in the book. A row whose files you have not
  supplied is listed under "missing files".
stand_in: Two rows pair Welsh's study with Tomlins's, which the book does not use.
stand_in_at: {row: [Tomlins to Welsh (stand-in), Welsh to Tomlins (stand-in)]}

trial: ../experiments/microarrays.py:trial
data: ../experiments/microarrays.py:load
figure: ../experiments/benchmark_report.py:microarray_figure
vectorize: false
seed: 0
trials: 50
quick: {trials: 4}
fewer_trials:  # nothing is random between laboratories
  - trials: 1
    where:
      row: [Gruvberger to West, West to Gruvberger, Dhanasekaran to Welsh, Welsh to Dhanasekaran,
        Tomlins to Welsh (stand-in), Welsh to Tomlins (stand-in)]

settings:
  chances: [0.85, 0.15]
  c: 1000.0
  bound: 1000.0
  rows:  # the files microarray/NAME.csv
    Singh: [singh2002]
    Gruvberger to West: [warnat2005/gruvberger, warnat2005/west]
    West to Gruvberger: [warnat2005/west, warnat2005/gruvberger]
    Dhanasekaran to Welsh: [warnat2005/dhanasekaran, warnat2005/welsh]
    Welsh to Dhanasekaran: [warnat2005/welsh, warnat2005/dhanasekaran]
    Tomlins to Welsh (stand-in): [tomlins2006, welsh2001]
    Welsh to Tomlins (stand-in): [welsh2001, tomlins2006]

grid:
  row:
    - Singh
    - Gruvberger to West
    - West to Gruvberger
    - Dhanasekaran to Welsh
    - Welsh to Dhanasekaran
    - Tomlins to Welsh (stand-in)
    - Welsh to Tomlins (stand-in)

published:
  - {setting: {row: Singh}, method: SVM, metric: test error, mean: 0.40, se: 0.02, trials: 50}
  - {setting: {row: Singh}, method: importance sampling, metric: test error, mean: 0.091, se: 0.006, trials: 50}
  - {setting: {row: Singh}, method: KMM, metric: test error, mean: 0.083, se: 0.005, trials: 50}
  - {setting: {row: Gruvberger to West}, method: SVM, metric: test error, mean: 0.061}
  - {setting: {row: Gruvberger to West}, method: KMM, metric: test error, mean: 0.061}
  - {setting: {row: West to Gruvberger}, method: SVM, metric: test error, mean: 0.086}
  - {setting: {row: West to Gruvberger}, method: KMM, metric: test error, mean: 0.052}
  - {setting: {row: Dhanasekaran to Welsh}, method: SVM, metric: test error, mean: 0.03}
  - {setting: {row: Dhanasekaran to Welsh}, method: KMM, metric: test error, mean: 0.09}
  - {setting: {row: Welsh to Dhanasekaran}, method: SVM, metric: test error, mean: 0.26}
  - {setting: {row: Welsh to Dhanasekaran}, method: KMM, metric: test error, mean: 0.17}

claims:
  - text: Importance sampling lowers the error on Singh
    metric: test error
    lower: importance sampling
    than: [SVM]
    where: {row: Singh}
  - text: KMM beats both other methods on Singh
    metric: test error
    lower: KMM
    than: [SVM, importance sampling]
    where: {row: Singh}
  - text: KMM lowers the error from West to Gruvberger and from Welsh to Dhanasekaran
    metric: test error
    lower: KMM
    than: [SVM]
    where: {row: [West to Gruvberger, Welsh to Dhanasekaran]}
  - text: KMM raises the error from Dhanasekaran to Welsh
    metric: test error
    lower: SVM
    than: [KMM]
    where: {row: Dhanasekaran to Welsh}
