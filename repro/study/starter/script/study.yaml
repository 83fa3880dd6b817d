# Meters a script of your own, and checks a paper's table against the numbers that it reports.
name: my_script

experiments:
  main:
    command: [python, train.py, --width, "{width}", --epochs, "{epochs}", --seed, "{seed}"]
    inputs: [train.py]    # files and folders that it reads: a change to one makes its results stale
    exclusive: true       # its energy feeds a table
    set: {epochs: 30}
    smoke: {epochs: 2}    # what --smoke runs
    grid:
      width: [8, 64]
      seed: [0, 1, 2]

tables:
  summary:
    sql: SELECT width, avg(accuracy) AS accuracy, avg(total_joules) AS joules FROM results GROUP BY ALL
    keys: [width]
    reference: paper.md
    tolerance:
      accuracy: {abs: 2.0}    # choose it before you measure
