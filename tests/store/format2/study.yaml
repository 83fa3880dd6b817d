name: format2
defaults: {dataset: digits, backbone: tiny, method: simclr, optimiser: adamw, precision: fp32, image_size: 8, max_images: 40,
           batch_size: 8, epochs: 3, eval_every: 1, projector_hidden: 4, projector_dim: 4, validation_fraction: 0.1}
evaluations:
  probe: {kind: linear, labels_per_class: 2}
  projector: {kind: geometry, layer: projector}
experiments:
  main:
    grid: {seed: [0, 1]}
