name: format3
experiments:
  trained:
    set: {dataset: digits, backbone: tiny, method: simclr, precision: fp32, image_size: 8, max_images: 40, batch_size: 8,
          epochs: 3, eval_every: 1, projector_hidden: 4, projector_dim: 4}
    grid: {seed: [0, 1]}
    evaluations:
      probe: {kind: linear, labels_per_class: 2}
  script:
    command: [sh, -c, "echo score 1; echo score 2.5"]
    metrics:
      score: {pattern: 'score ([\d.]+)'}
tables:
  trained: {from: trained, keys: seed, columns: {knn: accuracy, probe: {value: accuracy, evaluation: probe}}}
  script: {from: script, columns: {score: score}}
