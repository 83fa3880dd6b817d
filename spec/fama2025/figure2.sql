SELECT method, fraction,
    avg(accuracy) FILTER (list_contains(experiments, 'data_accuracy')) AS accuracy,
    any_value(training) AS training,
    any_value(energy) AS energy
FROM results LEFT JOIN epoch_energy USING (method, fraction)
GROUP BY ALL
