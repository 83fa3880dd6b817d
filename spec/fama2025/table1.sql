WITH counted AS (
    SELECT method, backbone, fraction,
        any_value(parameters) FILTER (list_contains(experiments, 'untrained')) / 1e6 AS parameters_m,
        avg(accuracy) FILTER (list_contains(experiments, 'accuracy')) AS accuracy
    FROM results
    GROUP BY ALL
)
SELECT method, backbone, fraction, parameters_m, accuracy, energy, energy_std, meters
FROM counted LEFT JOIN epoch_energy USING (method, backbone, fraction)
