-- kWh to train for `full_epochs`, as the mean over seeds. A shorter run is extrapolated from its steady epochs.
WITH epoch AS (
    SELECT cell_id, epoch, warmup,
        -- A run on the CPU has no gpu rows and so no GPU energy. A GPU's unknown joules stay NULL.
        strict_sum(CASE WHEN component = 'gpu' THEN joules ELSE 0 END) AS gpu,
        strict_sum(CASE WHEN component = 'cpu' THEN joules ELSE 0 END) AS cpu,
        strict_sum(CASE WHEN component = 'ram' THEN joules ELSE 0 END) AS ram,
        strict_sum(CASE WHEN in_total THEN joules ELSE 0 END) AS total
    FROM energy
    WHERE phase = 'train'
    GROUP BY ALL
),
run AS (
    SELECT dataset, method, fraction, label_fraction, cell_id, epochs = full_epochs AS whole,
        avg(gpu * full_epochs) / 3.6e6 AS gpu,
        avg(cpu * full_epochs) / 3.6e6 AS cpu,
        avg(ram * full_epochs) / 3.6e6 AS ram,
        avg(total * full_epochs) / 3.6e6 AS total
    FROM results JOIN epoch USING (cell_id), params
    WHERE epochs = full_epochs OR NOT warmup
    GROUP BY ALL
)
SELECT dataset, method, fraction, label_fraction,
    avg(gpu) AS gpu_kwh,
    avg(cpu) AS cpu_kwh,
    avg(ram) AS ram_kwh,
    avg(total) AS energy_kwh,
    stddev_pop(total) AS energy_kwh_std,
    if(bool_and(whole), 'metered', 'extrapolated') AS total_is
FROM run
GROUP BY ALL
