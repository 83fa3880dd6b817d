# Pereira et al., "Self-Supervised Learning at the Edge: The Cost of Labeling", arXiv:2507.07033.
#
# Each setting is marked with where it comes from:
#   stated    the paper says so
#   upstream  from HobbitLong/SupContrast (66a8fe5), whose epochs, milestones and temperatures match the
#             paper's; for CCSSL, from the CIFAR-10 settings of TencentYoutuResearch/Classification-SemiCLS
#   inferred  neither says; `inferred` below gives the reason
name: pereira2025
title: "Pereira et al. 2025: the cost of labelling"
citation: "Pereira et al., “Self-Supervised Learning at the Edge: The Cost of Labeling”, 2025, arXiv:2507.07033."
requires: gpu

params:
  label_watts: 30                       # stated
  label_seconds: 10                     # stated
  full_epochs: 1000                     # stated: what an energy total is for
  cifar10_images: 50000                 # stated
  eurosat_images: 19800                 # inferred: 22,000 less a tenth for validation
  ccssl_label_fraction: 0.5             # stated: CCSSL's labels in Table 1
  printed_simclr_kwh: 1.26              # stated: SimCLR on half of CIFAR-10, to put a ratio on the authors' scale

defaults:
  backbone: resnet18_cifar              # stated: ResNet-18; upstream: its 3x3 stem
  image_size: 32                        # upstream
  epochs: 1000                          # stated
  schedule: step                        # stated
  milestones: [700, 800, 900]           # stated
  lr_decay: 0.1                         # upstream
  warmup_epochs: 0                      # upstream, for batches up to 256
  batch_size: 256                       # inferred: upstream's default, which fits the paper's 6 GB card
  drop_last: false                      # upstream
  momentum: 0.9                         # upstream
  nesterov: false                       # upstream
  weight_decay: 1.0e-4                  # upstream
  decay_bias_and_norm: true             # upstream
  pipeline: fast                        # inferred: the same mathematics; energy is metered in `reference`
  precision: auto                       # upstream is fp32, as `reference` is; `fast` uses bf16 where native
  workers: 8                            # inferred
  cudnn_benchmark: true                 # upstream
  pin_memory: true                      # upstream
  transforms: acde                      # upstream: no blur
  crop_min_area: 0.2                    # upstream
  jitter_probability: 0.8               # upstream
  jitter_strength: 0.4                  # upstream
  jitter_hue: 0.1                       # upstream
  grey_probability: 0.2                 # upstream
  pixel_mean: [0.4914, 0.4822, 0.4465]  # upstream; inferred for EuroSAT
  pixel_std: [0.2023, 0.1994, 0.2010]   # upstream; inferred for EuroSAT
  knn_k: 200                            # inferred from the authors' other paper
  knn_temperature: 0.1                  # inferred from the authors' other paper
  knn_bank: subset                      # inferred
  eval_every: 100                       # inferred: only the last epoch is judged
  meter_warmup_epochs: 5                # inferred from the authors' other paper

rules:
  - when: {method: supervised}
    set:
      lr: 0.2                           # inferred: upstream's default
      transforms: ae                    # upstream: crop and flip
  - when: {method: supervised, dataset: eurosat}
    set:
      image_size: 64                    # inferred from Table 1's energies, which fit 32 for the other methods
  - when: {method: [simclr, supcon, ccssl]}
    set:
      projector_hidden: 512             # upstream; inferred for CCSSL
      projector_dim: 128                # upstream; inferred for CCSSL
      base_temperature: 0.07            # upstream: it scales the loss, which the paper's equations omit
  - when: {method: [simclr, supcon]}
    set:
      lr: 0.05                          # inferred: upstream's default
      joint_views: true                 # upstream
  - when: {method: simclr}
    set:
      temperature: 0.1                  # stated; upstream has 0.5 (see the experiment `temperatures`)
  - when: {method: supcon}
    set:
      temperature: 0.5                  # stated; upstream has 0.1
  - when: {method: ccssl}
    set:
      label_fraction: 0.5               # stated
      temperature: 0.1                  # stated
      batch_size: 64                    # upstream: labelled images a step
      unlabelled_ratio: 7               # upstream; inferred: an epoch is one pass over the unlabelled part
      drop_last: true                   # upstream
      lr: 0.03                          # upstream
      nesterov: true                    # upstream
      weight_decay: 1.0e-3              # upstream
      decay_bias_and_norm: false        # upstream
      confidence_threshold: 0.95        # upstream
      unlabelled_weight: 1.0            # upstream
      contrastive_weight: 1.0           # upstream
      ema_decay: 0.999                  # upstream; here it ramps up as min(decay, (1 + t) / (10 + t))
      crop_min_area: 0.08               # upstream, for the colour view
      normalise_colour_view: false      # upstream
      pixel_std: [0.2471, 0.2435, 0.2616]   # upstream
  - when: {dataset: cifar10, fraction: 1.0}
    set:
      embeddings: 2000                  # inferred: the paper gives neither Fig. 1's cells nor its sample

inferred:
  - setting: Encoder, heads, optimiser and augmentation
    value: Those of HobbitLong/SupContrast, and of TencentYoutuResearch/Classification-SemiCLS for CCSSL
    reason: SupContrast's epochs, milestones and two temperatures match the paper's, and the other is CCSSL's own code.
  - setting: Batch and learning rate
    value: "256 images at 0.05, or 0.2 for the baseline"
    reason: These are SupContrast's defaults for step decay, and fit the paper's 6 GB card.
  - setting: Temperatures
    value: "0.1 for SimCLR and 0.5 for SupCon"
    reason: The text gives them so, though SupContrast has them the other way round.
  - setting: Scale of the contrastive losses
    value: Multiplied by temperature / 0.07
    reason: SupContrast does so, though Eqs 1 and 2 do not.
  - setting: A CCSSL epoch
    value: One pass over the unlabelled images, with 64 labelled and 448 unlabelled a step
    reason: Table 1 gives CCSSL 1.7 times the baseline's energy. This passes 1.57 times the images, where the epoch of CCSSL's code would pass 29 times.
  - setting: CCSSL's encoder and head
    value: The same as SupCon's
    reason: Its 94.36% points to a 3×3 stem.
  - setting: Image size on EuroSAT
    value: "64 pixels for the baseline, and 32 for the others"
    reason: The baseline costs 1.63 times as much there as on CIFAR-10, and SimCLR and SupCon 0.43 and 0.45 times.
  - setting: EuroSAT's split
    value: "19,800 training and 2,200 validation images"
    reason: The paper gives only the 5,000 test images.
  - setting: kNN
    value: k = 200 and a temperature of 0.1, with the whole training subset as the bank, for CCSSL too
    reason: The same k and temperature are inferred for the authors' other paper. One protocol scores all four methods, and SimCLR has no labels of its own.
  - setting: Accuracy
    value: The last epoch's, as a mean of five seeds
    reason: Table 1's caption is clear only about energy.
  - setting: Models in Fig. 1
    value: Trained on all of CIFAR-10
    reason: The paper does not say.

experiments:
  accuracy:                             # Table 1
    grid: &table1_grid
      dataset: [cifar10, eurosat]       # stated
      method: &methods [supervised, simclr, supcon, ccssl]
      fraction: [0.2, 0.5, 1.0]         # stated
      seed: &seeds [0, 1, 2, 3, 4]      # stated for energy; inferred for accuracy
    evaluations: &whole_subset        # inferred: every label of the subset votes, even those hidden from CCSSL
      subset_bank: {kind: knn, label_fraction: 1}
  energy:                               # Table 1
    exclusive: true
    set: &metered
      pipeline: reference               # upstream
      epochs: 20                        # inferred: the steady epoch is extrapolated to `full_epochs`
      eval_every: 0                     # upstream runs no kNN while it trains
      embeddings: 0
      keep_weights: false
    grid: *table1_grid
  half_accuracy:                        # Fig. 2's other methods: cells of `accuracy`, not new ones
    grid: &half_grid
      dataset: cifar10                  # stated
      fraction: 0.5                     # stated
      method: [supervised, simclr, supcon]
      seed: *seeds
    evaluations: *whole_subset
  half_energy:
    exclusive: true
    set: *metered
    grid: *half_grid
  labelling_accuracy:                   # Fig. 2's CCSSL. Only 20% and 10% of the labels add cells.
    grid: &labelling_grid
      <<: *half_grid
      method: ccssl
      label_fraction: [0.5, 0.2, 0.1]   # stated
    evaluations: *whole_subset
  labelling_energy:
    exclusive: true
    set: *metered
    grid: *labelling_grid
  tsne:                                 # Fig. 1: four cells of `accuracy`, not new ones
    set: {dataset: cifar10, fraction: 1.0, seed: 0}
    grid: {method: *methods}
    evaluations: *whole_subset
  temperatures:                         # Were the two temperatures swapped in the text, or in the runs?
    optional: true
    set: {dataset: cifar10, fraction: 0.5}
    grid:
      method: [simclr, supcon]
      temperature: [0.1, 0.5]
      seed: *seeds
    evaluations: *whole_subset

tables:
  # kWh to train for `full_epochs`. A shorter run is extrapolated from its steady epochs.
  training:
    title: Training energy by component, in every metered setting
    hidden: true
    from: [energy, labelling_energy]
    min_seeds: 1
    keys: [dataset, method, fraction, label_fraction]
    labels: &labels
      cifar10: CIFAR-10
      eurosat: EuroSAT
      supervised: Baseline
      simclr: SimCLR
      supcon: SupCon
      ccssl: CCSSL
    columns:
      gpu_kwh: &gpu
        value: epoch_gpu_joules * full_epochs / 3.6e6
        label: GPU
        <<: &kwh
          unit: kWh
          decimals: 3
          assumes: that a total is the steady epoch extrapolated to the full length, unless every epoch was metered
      cpu_kwh: &cpu {<<: *kwh, value: epoch_cpu_joules * full_epochs / 3.6e6, label: CPU}
      ram_kwh: &ram {<<: *kwh, value: epoch_ram_joules * full_epochs / 3.6e6, label: RAM}
      energy_kwh:
        <<: &energy {<<: *kwh, value: "if(epochs = full_epochs, train_joules, epoch_joules * full_epochs) / 3.6e6"}
        label: Energy
        spread: energy_kwh_std
      energy_kwh_std: {<<: *energy, over_seeds: std}
      total_is: &total_is {value: "if(epochs = full_epochs, 'metered', 'extrapolated')", label: Total is}

  table1:
    title: Table 1. kNN accuracy, and the energy of 1,000 epochs
    from: [accuracy]
    min_seeds: 1
    keys: [dataset, method, fraction]
    across: [dataset]
    labels: *labels
    reference: pereira2025/table1.csv
    columns:
      accuracy:
        <<: &accuracy {evaluation: subset_bank, label: Accuracy (%), decimals: 2}
        if_missed: >-
          The paper gives no batch size, learning rate or kNN settings, and its two temperatures are the reverse
          of those in the code that it seems to use.
      energy_kwh:
        <<: *energy
        from: [energy]
        label: Energy (kWh)
        unit: null
        if_missed: >-
          Ratios change with the machine, and these totals are extrapolated from 15 epochs. The image sizes on
          EuroSAT are inferred, and no size explains CCSSL's printed energy there.
      total_is: {<<: *total_is, from: [energy]}
    tolerance:
      accuracy: {abs: 2.0}
      energy_kwh: {ratio_to: {dataset: cifar10, method: supervised, fraction: 1.0}, rel: 0.2, rank: 0.8}

  with_labels: &with_labels
    title: Table 1's energy with the labelling of Eq. 3
    from: [energy]
    sql: pereira2025/with_labels.sql
    keys: [dataset, method, fraction]
    across: [dataset]
    labels: *labels
    columns:
      training_kwh: {<<: *kwh, label: Training}
      labelling_kwh: &labelling
        label: Labelling
        unit: kWh
        decimals: 3
        assumes: the paper's power and time for one label
      total_kwh: &total {<<: *kwh, label: Total, assumes: extrapolated training plus modelled labelling}

  half_with_labels:                   # so that claims on Fig. 2's setting wait for no other rows
    <<: *with_labels
    title: The same, on half of CIFAR-10
    hidden: true
    where: &half_of_cifar10 {dataset: cifar10, fraction: 0.5}

  figure2:
    title: Behind Fig. 2. Energy by component and labelling, on half of CIFAR-10
    from: [half_energy, labelling_energy]
    min_seeds: 1
    keys: [method, label_fraction]
    labels: *labels
    columns:
      accuracy: {<<: *accuracy, from: [half_accuracy, labelling_accuracy]}
      gpu_kwh: *gpu
      cpu_kwh: *cpu
      ram_kwh: *ram
      training_kwh: {<<: *energy, label: Training}
      # Labelling is charged on the labels that training really saw (Eq. 3).
      labelling_kwh: {<<: *labelling, value: labelled_images * label_watts * label_seconds / 3.6e6}
      total_kwh:
        <<: *total
        value: >-
          (if(epochs = full_epochs, train_joules, epoch_joules * full_epochs)
           + labelled_images * label_watts * label_seconds) / 3.6e6

  figure1:
    title: Behind Fig. 1. t-SNE of the test images' features
    hidden: true
    from: [tsne]
    sql: SELECT method, class_name, x, y FROM results JOIN embeddings USING (cell_id)
    keys: [method]
    labels: *labels

  temperatures:
    title: SimCLR and SupCon at each other's temperature, on half of CIFAR-10
    from: [temperatures]
    min_seeds: 1
    keys: [method, temperature]
    labels: *labels
    columns:
      accuracy: *accuracy

# Each claim is one statement, in the plain reading that is kindest to the authors. It covers every case only
# along the settings for which the paper says so, and is otherwise judged on a sum or a mean. Where the paper
# is qualitative, the text gives the threshold that stands for its words.
claims:
  # Eq. 3's worked example.
  hours_to_label_cifar10:
    section: "3.1"
    text: Labelling CIFAR-10's training set takes about 139 hours.
    sql: SELECT cifar10_images * label_seconds / 3600 AS value FROM params
    claimed: 139
    about: true
  kwh_to_label_cifar10:
    section: "3.1"
    text: Labelling CIFAR-10's training set costs 4.17 kWh.
    sql: SELECT cifar10_images * label_seconds * label_watts / 3.6e6 AS value FROM params
    claimed: 4.17
  joules_a_label:
    section: "4.3, Fig. 2"
    text: One label costs about 300 J.
    sql: SELECT label_seconds * label_watts AS value FROM params
    claimed: 300
    about: true

  # Training alone.
  energy_is_steady_over_seeds:
    section: "4.2"
    text: Over seeds, energy's variance is negligible (at most a hundredth of its squared mean in each row of Table 1).
    where: {label_fraction: [null, 0.5]}
    sql: SELECT bool_and(energy_kwh_std <= 0.1 * energy_kwh) AS holds FROM training
  simclr_and_supcon_cost_alike:
    section: "4.2"
    text: SimCLR and SupCon cost about the same to train. The value is their ratio where it is furthest from 1.
    where: {method: [simclr, supcon]}
    sql: |
      SELECT max(ratio) AS value
      FROM (SELECT max(energy_kwh) / min(energy_kwh) AS ratio FROM table1 GROUP BY dataset, fraction)
    claimed: 1
    about: true
    tolerance: &energy_tolerance {rel: 0.2}
  supcon_is_most_accurate:
    section: "4.2"
    text: SupCon is the most accurate method in all six pairs of data set and share.
    sql: |
      SELECT count(*) FILTER (best = 'supcon') AS value,
             string_agg(format('{} on {} at {}', best, dataset, fraction), ', ' ORDER BY dataset, fraction)
               FILTER (best <> 'supcon') AS detail
      FROM (SELECT dataset, fraction, arg_max(method, accuracy) AS best FROM table1 GROUP BY ALL)
    claimed: 6
    if_missed: Table 1 itself has CCSSL ahead on a fifth of EuroSAT, by 0.68 points. It gives no spread for accuracy.
  order_on_all_of_cifar10:
    section: "4.2"
    text: On all of CIFAR-10, SupCon is the most accurate method and SimCLR the least.
    where: {dataset: cifar10, fraction: 1.0}
    sql: SELECT arg_max(method, accuracy) = 'supcon' AND arg_min(method, accuracy) = 'simclr' AS holds FROM table1
  supcon_doubles_the_baseline:
    section: "4.2"
    text: On all of CIFAR-10, SupCon costs about twice as much to train as the baseline.
    where: {dataset: cifar10, fraction: 1.0, method: [supervised, supcon]}
    sql: &over_baseline |
      SELECT sum(energy_kwh) FILTER (method <> 'supervised') / sum(energy_kwh) FILTER (method = 'supervised') AS value
      FROM table1
    claimed: 2
    about: true
    tolerance: *energy_tolerance
  supcon_doubles_the_baseline_on_eurosat:
    section: "4.2"
    text: That factor of two, which the paper gives for CIFAR-10, tried on EuroSAT's column.
    observation: true
    where: {dataset: eurosat, fraction: 1.0, method: [supervised, supcon]}
    sql: *over_baseline
    claimed: 2
    about: true
  baseline_halves_simclr:
    section: "4.2"
    text: On all of CIFAR-10, the baseline costs about half as much to train as SimCLR.
    where: {dataset: cifar10, fraction: 1.0, method: [supervised, simclr]}
    sql: |
      SELECT sum(energy_kwh) FILTER (method = 'supervised') / sum(energy_kwh) FILTER (method = 'simclr') AS value
      FROM table1
    claimed: 0.5
    about: true
    tolerance: *energy_tolerance
  labels_matter_more_on_less_data:
    section: "4.2"
    text: SupCon's lead over the baseline, or else over SimCLR, is larger with 50% and with 20% of CIFAR-10 than with all.
    where: {dataset: cifar10, method: [supervised, simclr, supcon]}
    sql: |
      SELECT bool_or(leads[1] < least(leads[2], leads[3])) AS holds,
             'at 100, 50 and 20%: ' || string_agg(format('{} over {}', leads, rival), ', ' ORDER BY rival) AS detail
      FROM (SELECT b.method AS rival, list(round(a.accuracy - b.accuracy, 2) ORDER BY fraction DESC) AS leads
            FROM table1 a JOIN table1 b USING (fraction)
            WHERE a.method = 'supcon' AND b.method <> 'supcon' GROUP BY ALL)
  supcon_gain:
    section: "4.2"
    text: On half of CIFAR-10, SupCon gains 2.07 points on the baseline.
    where: &supcon_and_baseline {dataset: cifar10, fraction: 0.5, method: [supervised, supcon]}
    sql: &points_gained SELECT sum(if(method = 'supervised', -accuracy, accuracy)) AS value FROM table1
    claimed: 2.07
    tolerance: &accuracy_tolerance {abs: 2.0}
  supcon_extra_kwh:
    section: "4.2"
    text: That gain costs 0.62 kWh on the authors' machine.
    audit_only: true
    where: *supcon_and_baseline
    sql: &kwh_added SELECT sum(if(method = 'supervised', -energy_kwh, energy_kwh)) AS value FROM table1
    claimed: 0.62
  ccssl_gain:
    section: "4.2"
    text: On half of CIFAR-10, CCSSL gains 1.33 points on the baseline.
    where: &ccssl_and_baseline {dataset: cifar10, fraction: 0.5, method: [supervised, ccssl]}
    sql: *points_gained
    claimed: 1.33
    tolerance: *accuracy_tolerance
  ccssl_extra_kwh:
    section: "4.2"
    text: That gain costs 0.45 kWh on the authors' machine.
    audit_only: true
    where: *ccssl_and_baseline
    sql: *kwh_added
    claimed: 0.45
  phone_charges:
    section: "4.2"
    text: If SupCon's extra energy is 30 charges of a phone, CCSSL's is about 20.
    audit_only: true
    where: {dataset: cifar10, fraction: 0.5, method: [supervised, supcon, ccssl]}
    sql: |
      SELECT 30 * (ccssl - baseline) / (supcon - baseline) AS value,
             format('{:.0f} and {:.0f} Wh a charge', (supcon - baseline) / 0.03, (ccssl - baseline) / 0.02) AS detail
      FROM (SELECT sum(energy_kwh) FILTER (method = 'supervised') AS baseline,
                   sum(energy_kwh) FILTER (method = 'supcon') AS supcon,
                   sum(energy_kwh) FILTER (method = 'ccssl') AS ccssl FROM table1)
    claimed: 20
    about: true
  baseline_is_competitive_on_cifar10:
    section: "4.2"
    text: With 20% or 50% of CIFAR-10, the baseline is competitive (at most 2 points under the weakest other method).
    where: {dataset: cifar10, fraction: [0.2, 0.5]}
    sql: &competitive |
      SELECT bool_and(baseline >= weakest - 2) AS holds,
             string_agg(format('{:.2f} against {:.2f}', baseline, weakest), ', ' ORDER BY fraction) AS detail
      FROM (SELECT fraction, min(accuracy) FILTER (method = 'supervised') AS baseline,
                   min(accuracy) FILTER (method <> 'supervised') AS weakest FROM table1 GROUP BY fraction)
  baseline_is_competitive_on_eurosat:
    section: "4.2"
    text: That remark, which the paper supports with CIFAR-10 alone, tried on 20% and 50% of EuroSAT.
    observation: true
    where: {dataset: eurosat, fraction: [0.2, 0.5]}
    sql: *competitive
  half_the_labelled_data_matches_simclr:
    section: "4.2"
    text: The baseline on half of CIFAR-10 comes within 2 points of SimCLR on all of it.
    where: &baseline_and_simclr {dataset: cifar10, fraction: [0.5, 1.0], method: [supervised, simclr]}
    sql: |
      SELECT abs(sum(accuracy) FILTER (method = 'supervised' AND fraction = 0.5)
               - sum(accuracy) FILTER (method = 'simclr' AND fraction = 1)) <= 2 AS holds
      FROM table1
  for_a_quarter_of_the_energy:
    section: "4.2"
    text: The baseline on half of CIFAR-10 costs about a quarter as much as SimCLR on all of it.
    where: *baseline_and_simclr
    sql: |
      SELECT sum(energy_kwh) FILTER (method = 'supervised' AND fraction = 0.5)
           / sum(energy_kwh) FILTER (method = 'simclr' AND fraction = 1) AS value
      FROM table1
    claimed: 0.25
    about: true
    tolerance: *energy_tolerance
  half_of_eurosat_halves_the_energy:
    section: "4.2"
    text: The baseline on half of EuroSAT costs about half as much as on all of it.
    where: &baseline_on_eurosat {dataset: eurosat, fraction: [0.5, 1.0], method: supervised}
    sql: SELECT arg_min(energy_kwh, fraction) / arg_max(energy_kwh, fraction) AS value FROM table1
    claimed: 0.5
    about: true
    tolerance: *energy_tolerance
  half_of_eurosat_loses_little:
    section: "4.2"
    text: The baseline on half of EuroSAT loses 1.09 points.
    where: *baseline_on_eurosat
    sql: SELECT arg_max(accuracy, fraction) - arg_min(accuracy, fraction) AS value FROM table1
    claimed: 1.09
    tolerance: *accuracy_tolerance
    if_missed: The text probably has one wrong digit. Table 1 gives the baseline 1.19, and each other method loses more.
  simclr_trails_the_labelled_contrastive_methods:
    section: "2, 5"
    text: SimCLR is less accurate than SupCon and than CCSSL, on average over data sets and shares.
    where: {method: [simclr, supcon, ccssl]}
    sql: |
      SELECT arg_min(method, mean) = 'simclr' AS holds
      FROM (SELECT method, avg(accuracy) AS mean FROM table1 GROUP BY method)

  # With labelling. A label's joules are fixed and training's are not, so a total depends on the machine.
  # A claim on a few rows applies Eq. 3 to `table1` itself, since `with_labels` waits for all its rows.
  simclr_is_cheapest_with_labels:
    section: "4.3"
    text: With labelling counted, SimCLR is the cheapest of Table 1's methods on half of CIFAR-10.
    sql: SELECT arg_min(method, total_kwh) = 'simclr' AS holds FROM half_with_labels
  full_labels_are_dearest:
    section: "4.3"
    text: With labelling counted, the baseline and SupCon are the two dearest methods on half of CIFAR-10.
    sql: |
      SELECT min(total_kwh) FILTER (method IN ('supervised', 'supcon'))
           > max(total_kwh) FILTER (method IN ('simclr', 'ccssl')) AS holds
      FROM half_with_labels
  labelling_exceeds_training:
    section: "4.3"
    text: >-
      On the authors' machine, labelling half of CIFAR-10 often costs more than supervised training
      (for the baseline, SupCon or both).
    audit_only: true
    where: {<<: *half_of_cifar10, method: [supervised, supcon]}
    sql: |
      SELECT bool_or(labelling_kwh > training_kwh) AS holds,
             format('in {} of 2 cases', count(*) FILTER (labelling_kwh > training_kwh)) AS detail
      FROM with_labels
  labelling_can_double_training:
    section: "1"
    text: On the authors' machine, labelling CIFAR-10 can cost twice as much as training, as for the baseline.
    audit_only: true
    where: {dataset: cifar10, method: supervised}
    sql: &over_twice |
      SELECT max(ratio) > 2 AS holds,
             'at 20, 50 and 100%: ' || string_agg(format('{:.2f}', ratio), ', ' ORDER BY fraction) AS detail
      FROM (SELECT fraction, fraction * cifar10_images * label_watts * label_seconds / 3.6e6 / energy_kwh AS ratio
            FROM table1, params)
  labelling_doubles_supcon:
    section: "2"
    text: On some share of CIFAR-10, labelling costs over twice as much as training SupCon.
    where: {dataset: cifar10, method: supcon}
    sql: *over_twice
    if_missed: >-
      The authors probably charged all 50,000 labels to a model that trains on half of the images, which gives
      3.33 times. The statement does hold for the baseline, and for SupCon's total with labelling.
  saving_of_up_to_four:
    section: Abstract
    text: >-
      With labelling counted, SimCLR or CCSSL can be competitive with a supervised method (at most 2 points
      behind) for a quarter of its energy or less. Any two rows of one data set may be compared.
    sql: |
      WITH scored AS (SELECT dataset, method, fraction, accuracy, total_kwh
                      FROM table1 JOIN with_labels USING (dataset, method, fraction))
      SELECT coalesce(max(saving) >= 4, false) AS holds,
             arg_max(format('{:.2f} times on {}, with {}', saving, dataset, pair), saving) AS detail
      FROM (SELECT dataset, b.total_kwh / a.total_kwh AS saving,
                   format('{} at {} against {} at {}', a.method, a.fraction, b.method, b.fraction) AS pair
            FROM scored a JOIN scored b USING (dataset)
            WHERE a.method IN ('simclr', 'ccssl') AND b.method IN ('supervised', 'supcon')
              AND a.accuracy >= b.accuracy - 2)
  supcon_over_ccssl:
    section: "2"
    text: >-
      CCSSL's saving of almost 4 times, for which the paper names no data set, share or rival, tried against
      SupCon on half of CIFAR-10.
    observation: true
    where: &ccssl_and_supcon {<<: *half_of_cifar10, method: [supcon, ccssl]}
    sql: |
      SELECT sum(total_kwh) FILTER (method = 'supcon') / sum(total_kwh) FILTER (method = 'ccssl') AS value
      FROM with_labels
    claimed: 4
    about: true
  supcon_over_simclr:
    section: "4.3"
    text: On half of CIFAR-10 with labelling counted, SupCon costs 4 times as much as SimCLR.
    where: {<<: *half_of_cifar10, method: [simclr, supcon]}
    sql: &over_simclr |
      SELECT (t.energy_kwh + if(t.method = 'ccssl', ccssl_label_fraction, 1) * t.fraction * cifar10_images
                             * label_watts * label_seconds / 3.6e6) / s.energy_kwh AS value
      FROM table1 t, table1 s, params WHERE t.method <> 'simclr' AND s.method = 'simclr'
    claimed: 4
    tolerance: *energy_tolerance
    if_missed: >-
      The authors probably charged all 50,000 labels to a model that trains on 25,000 images. Table 1 then
      gives 4.30.
  ccssl_over_simclr:
    section: "4.3"
    text: On half of CIFAR-10 with labelling counted, CCSSL with half the labels costs 2.4 times as much as SimCLR.
    where: {<<: *half_of_cifar10, method: [simclr, ccssl]}
    sql: *over_simclr
    claimed: 2.4
    tolerance: *energy_tolerance
    if_missed: >-
      The authors probably charged half of all 50,000 labels, though the model trains on 25,000 images and
      sees 12,500 labels. Table 1 then gives 2.51.
  ccssl_matches_supcon:
    section: "4.3"
    text: On half of CIFAR-10, CCSSL with half the labels comes within 2 points of SupCon.
    where: *ccssl_and_supcon
    sql: SELECT max(accuracy) - min(accuracy) <= 2 AS holds FROM table1

  # CCSSL with a tenth of the labels appears only in Fig. 2, so these need a run.
  ccssl10_over_simclr:
    section: "4.3"
    text: >-
      With labelling counted, CCSSL with a tenth of the labels costs 1.4 times as much as SimCLR.
      Training is scaled so that SimCLR costs what it did on the authors' machine.
    where: &ccssl10_and_simclr {method: [simclr, ccssl], label_fraction: [null, 0.1]}
    sql: |
      SELECT c.training_kwh / s.training_kwh + c.labelling_kwh / printed_simclr_kwh AS value
      FROM figure2 c, figure2 s, params WHERE c.method = 'ccssl' AND s.method = 'simclr'
    claimed: 1.4
    tolerance: *energy_tolerance
    if_missed: >-
      The paper's other ratios to SimCLR seem to charge twice the labels that training sees. Here that would
      add 0.17.
  ccssl10_gain:
    section: "4.3"
    text: On half of CIFAR-10, CCSSL with a tenth of the labels gains 6.04 points on SimCLR.
    where: *ccssl10_and_simclr
    sql: SELECT sum(if(method = 'simclr', -accuracy, accuracy)) AS value FROM figure2
    claimed: 6.04
    tolerance: *accuracy_tolerance

figures:
  figure1:
    title: Fig. 1. t-SNE of each method's features of CIFAR-10's test images
    table: figure1
    kind: scatter
    x: x
    y: y
    series: class_name
    panels: method
    axes: false
  figure2:
    title: Fig. 2. Energy by component and labelling, on half of CIFAR-10
    table: figure2
    kind: bar
    x: [method, label_fraction]
    y: [gpu_kwh, cpu_kwh, ram_kwh, labelling_kwh]
    y_label: Extrapolated training and modelled labelling

advice:
  tables:
    table1: {energy: energy_kwh, unit: kWh, epochs: full_epochs}
    figure2: {energy: training_kwh, unit: kWh, epochs: full_epochs}
  printed:
    unit: kWh                           # stated
    hardware: an NVIDIA GeForce GTX 1660 Ti with an Intel i7   # stated
    train_images: {cifar10: 50000, eurosat: 19800}             # as in `params`
