name: format1
params: {label_watts: 30, label_seconds: 10}
defaults: {dataset: digits, backbone: tiny, method: moco, max_images: 40, batch_size: 8, epochs: 3, eval_every: 1,
           projector_hidden: 4, projector_dim: 4, queue_size: 16, embeddings: 4, keep_weights: false}
experiments:
  main:
    grid: {seed: [0, 1]}
tables:
  size:
    sql: SELECT seed, parameters, accuracy FROM results
    keys: [seed]
    reference: size.csv
    tolerance: {parameters: {abs: 0}}
claims:
  above_chance:
    text: Seed 0 is better than guessing.
    where: {seed: 0}
    sql: SELECT min(accuracy) > 10 AS holds FROM size
