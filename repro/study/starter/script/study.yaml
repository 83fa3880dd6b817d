# Meters a script, and checks a paper's table against the numbers that it reports.
name: my_script

experiments:
  main:
    command: [python, train.py, --width, "{width}", --epochs, "{epochs}", --seed, "{seed}"]
    # For a script that you cannot change, say where it runs and where its numbers are:
    # cwd: their-code
    # metrics:
    #   accuracy: {pattern: 'Test Accuracy: ([\d.]+)', scale: 100}
    exclusive: true       # its energy feeds a table
    set: {epochs: 30}
    smoke: {epochs: 2}    # what --smoke runs
    grid:
      width: [8, 64]
      seed: [0, 1, 2]

tables:
  summary:
    keys: [width]
    columns: {accuracy: accuracy, joules: total_joules}
    reference: paper.md
    tolerance:
      accuracy: {abs: 2.0}    # choose it before you measure
