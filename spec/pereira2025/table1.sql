SELECT dataset, method, fraction,
    avg(accuracy) FILTER (list_contains(experiments, 'accuracy')) AS accuracy,
    any_value(energy_kwh) AS energy_kwh,
    any_value(total_is) AS total_is
FROM results LEFT JOIN training USING (dataset, method, fraction)
GROUP BY ALL
