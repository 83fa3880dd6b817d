name: wine
citation: Aeberhard, Coomans and de Vel, Comparison of Classifiers in High Dimensional Settings, 1992
experiments:
  main:
    command: [python, classify.py, "{classifier}"]
    inputs: [classify.py]
    grid:
      classifier: [qda, lda, 1nn]
tables:
  wine:
    sql: SELECT classifier, accuracy, total_joules FROM results
    keys: [classifier]
    reference: paper.md
    tolerance:
      accuracy: {digits: true}    # leave-one-out has no randomness, so every printed digit must hold
claims:
  qda_leads:
    text: Of the three, QDA is the most accurate.
    sql: SELECT arg_max(classifier, accuracy) = 'qda' AS holds FROM wine
