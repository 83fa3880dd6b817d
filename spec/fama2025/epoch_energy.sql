-- The paper's accounting, in kJ an epoch: the GPU's joules, and constant watts for CPU and RAM.
-- An epoch is its training and its kNN evaluation, and `training` is the first alone. The warm-up epochs are dropped.
WITH steady AS (
    SELECT cell_id, epoch,
        -- A run on the CPU has no gpu rows and so no GPU energy. A GPU's unknown joules stay NULL.
        strict_sum(CASE WHEN component = 'gpu' THEN joules ELSE 0 END) AS counter_joules,
        strict_sum(CASE WHEN in_total THEN joules ELSE 0 END) AS meter_joules,
        sum(seconds) FILTER (component = 'cpu') AS seconds,
        strict_sum(CASE WHEN component = 'gpu' AND phase = 'train' THEN joules ELSE 0 END) AS training_joules,
        sum(seconds) FILTER (component = 'cpu' AND phase = 'train') AS training_seconds
    FROM energy
    WHERE phase IN ('train', 'eval') AND NOT warmup
    GROUP BY ALL
)
SELECT method, backbone, fraction, transforms, host_mask,
    avg(counter_joules) / 1000 AS gpu,
    avg(cpu_watts * seconds) / 1000 AS cpu,
    avg(ram_watts * seconds) / 1000 AS ram,
    avg(counter_joules + (cpu_watts + ram_watts) * seconds) / 1000 AS energy,
    stddev_samp(counter_joules + (cpu_watts + ram_watts) * seconds) / 1000 AS energy_std,
    avg(training_joules + (cpu_watts + ram_watts) * training_seconds) / 1000 AS training,
    avg(meter_joules) / 1000 AS meters,
    avg(seconds) AS seconds
FROM results JOIN steady USING (cell_id), params
GROUP BY ALL
