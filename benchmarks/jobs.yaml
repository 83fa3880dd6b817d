# What --jobs gains. Run it into two folders, with --jobs 1 and with --jobs 4, and divide four times
# the first's seconds an epoch by the second's.
name: jobs
requires: gpu
defaults: {dataset: cifar10, method: simclr, backbone: resnet18, fraction: 0.2, epochs: 40, eval_every: 0}
experiments:
  seeds:
    grid: {seed: [0, 1, 2, 3]}
tables:
  pace:
    title: The median epoch. The middle of the run is taken, since the cells do not start together.
    keys: [seed]
    sql: |
      SELECT seed, median(e.seconds) AS seconds
      FROM results JOIN epochs e USING (cell_id) WHERE epoch BETWEEN 11 AND 30 GROUP BY seed
    columns:
      seconds: {unit: s, decimals: 4}
