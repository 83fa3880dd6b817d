SELECT method, transforms, fraction,
    avg(accuracy) FILTER (list_contains(experiments, 'transforms_accuracy')) AS accuracy,
    any_value(energy) AS energy
FROM results LEFT JOIN epoch_energy USING (method, transforms, fraction)
GROUP BY ALL
