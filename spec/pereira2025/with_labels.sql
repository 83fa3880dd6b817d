-- Eq. 3 on each row of Table 1. It reads no measurement, so `repro audit` can recompute it from the print.
SELECT dataset, method, fraction,
    energy_kwh AS training_kwh,
    label_watts * label_seconds / 3.6e6
        * fraction * if(dataset = 'cifar10', cifar10_images, eurosat_images)
        * CASE method WHEN 'simclr' THEN 0 WHEN 'ccssl' THEN ccssl_label_fraction ELSE 1 END AS labelling_kwh,
    training_kwh + labelling_kwh AS total_kwh
FROM table1, params
