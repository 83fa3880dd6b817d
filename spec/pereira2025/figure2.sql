-- Labelling is charged on the labels that training really saw (Eq. 3).
WITH scored AS (
    SELECT method, label_fraction,
        avg(accuracy) FILTER (list_has_any(experiments, ['half_accuracy', 'labelling_accuracy'])) AS accuracy,
        avg(labelled_images * label_watts * label_seconds) / 3.6e6 AS labelling_kwh
    FROM results, params
    GROUP BY ALL
)
SELECT s.method, s.label_fraction, accuracy, gpu_kwh, cpu_kwh, ram_kwh,
    energy_kwh AS training_kwh, labelling_kwh, energy_kwh + labelling_kwh AS total_kwh
FROM scored s
LEFT JOIN training t ON s.method = t.method AND s.label_fraction IS NOT DISTINCT FROM t.label_fraction
