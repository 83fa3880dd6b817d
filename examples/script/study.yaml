name: digits
experiments:
  main:
    cwd: their-code
    command: [python, train.py, --loss, "{loss}", --seed, "{seed}", --out, "{output}"]
    metrics:
      accuracy: {pattern: 'Test Accuracy: ([\d.]+)', scale: 100}
      train_error: {file: "{output}/history.csv"}
    grid: {loss: [hinge, perceptron], seed: [0, 1, 2]}
tables:
  readme:
    keys: [loss]
    columns: {accuracy: accuracy, energy: total_joules}
    reference: their-code/README.md
    tolerance: {accuracy: {abs: 1.0}}
