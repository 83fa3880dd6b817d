# Checks what a paper says against the tables that it prints. Nothing is run.
name: my_audit

tables:
  table1:                 # its columns are named after the headings: top_1 and energy_kwh
    reference: paper.md
    keys: [method]        # the headings over the row names, which SQL sees in lower case

claims:
  most_accurate:
    text: Our method is the most accurate.
    sql: SELECT arg_max(method, top_1) = 'ours' AS holds FROM table1
  energy_saved:
    text: It uses 30% less energy than the baseline.
    sql: |
      SELECT 100 * (1 - ours.energy_kwh / baseline.energy_kwh) AS value
      FROM table1 ours, table1 baseline
      WHERE ours.method = 'ours' AND baseline.method = 'baseline'
    claimed: 30
