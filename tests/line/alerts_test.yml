# Each alert must fire for the line `ill`, and not for the line `well`.
rule_files: [../../configs/alerts.yml]
evaluation_interval: 30s
tests:
  - interval: 30s
    input_series:
      - {series: 'up{job="edged", line="well"}', values: 1x40}
      - {series: 'up{job="edged", line="ill"}', values: 0x40}
    promql_expr_test:
      - expr: count by (line) (ALERTS{alertname="EdgedDown", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{line="ill"}', value: 1}]
  - interval: 30s
    input_series:
      - {series: 'edged_camera_up{line="well"}', values: 1x40}
      - {series: 'edged_camera_up{line="ill"}', values: 0x40}
    promql_expr_test:
      - expr: count by (line) (ALERTS{alertname="EdgedCameraDown", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{line="ill"}', value: 1}]
  - interval: 30s
    input_series:
      - {series: 'edged_verdicts_total{line="well", verdict="pass"}', values: 0+100x40}
      - {series: 'edged_verdicts_total{line="ill", verdict="pass"}', values: 0+100x40}
      - {series: 'edged_verdicts_total{line="well", verdict="not_inspected"}', values: 0+1x40}
      - {series: 'edged_verdicts_total{line="ill", verdict="not_inspected"}', values: 0+5x40}
    promql_expr_test:
      - expr: count by (line) (ALERTS{alertname="EdgedNotInspected", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{line="ill"}', value: 1}]
  - interval: 30s
    input_series:
      - {series: 'edged_verdicts_total{line="well"}', values: 0+1000x40}
      - {series: 'edged_verdicts_total{line="ill"}', values: 0+1000x40}
      - {series: 'edged_near_deadline_total{line="well"}', values: 0+5x40}
      - {series: 'edged_near_deadline_total{line="ill"}', values: 0+20x40}
    promql_expr_test:
      - expr: count by (line) (ALERTS{alertname="EdgedLatencyNearDeadline", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{line="ill"}', value: 1}]
  - interval: 30s
    input_series:
      - {series: 'edged_mqtt_connected{line="well"}', values: 1x40}
      - {series: 'edged_mqtt_connected{line="ill"}', values: 0x40}
    promql_expr_test:
      - expr: count by (line) (ALERTS{alertname="EdgedBrokerDown", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{line="ill"}', value: 1}]
  - interval: 30s
    input_series:
      - {series: 'edged_mqtt_refused_total{line="well"}', values: 3x40}
      - {series: 'edged_mqtt_refused_total{line="ill"}', values: 0+1x40}
    promql_expr_test:
      - expr: count by (line) (ALERTS{alertname="EdgedBrokerRefuses", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{line="ill"}', value: 1}]
  - interval: 30s
    input_series:
      - {series: 'edged_outbox_dropped_total{line="well"}', values: 3x40}
      - {series: 'edged_outbox_dropped_total{line="ill"}', values: 0+1x40}
    promql_expr_test:
      - expr: count by (line) (ALERTS{alertname="EdgedOutboxDropping", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{line="ill"}', value: 1}]
  - interval: 30s
    input_series:
      - {series: 'edged_condition{line="well", condition="model_stuck"}', values: 0x40}
      - {series: 'edged_condition{line="ill", condition="model_stuck"}', values: 1x40}
    promql_expr_test:
      - expr: count by (line) (ALERTS{alertname="EdgedModelStuck", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{line="ill"}', value: 1}]
  - interval: 30s
    input_series:
      - {series: 'edged_condition{line="well", condition="reject_run"}', values: 0x40}
      - {series: 'edged_condition{line="ill", condition="reject_run"}', values: 1x40}
    promql_expr_test:
      - expr: count by (line) (ALERTS{alertname="EdgedRejects", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{line="ill"}', value: 1}]
  - interval: 30s
    input_series:
      - {series: 'edged_condition{line="well", condition="drift"}', values: 0x40}
      - {series: 'edged_condition{line="ill", condition="drift"}', values: 1x40}
    promql_expr_test:
      - expr: count by (line) (ALERTS{alertname="EdgedDrift", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{line="ill"}', value: 1}]
  - interval: 30s
    input_series:
      - {series: 'edged_condition{line="well", condition="image_unhealthy"}', values: 0x40}
      - {series: 'edged_condition{line="ill", condition="image_unhealthy"}', values: 1x40}
    promql_expr_test:
      - expr: count by (line) (ALERTS{alertname="EdgedImageUnhealthy", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{line="ill"}', value: 1}]
  - interval: 30s
    input_series:
      - {series: 'edged_condition{line="well", condition="geometry_missing"}', values: 0x40}
      - {series: 'edged_condition{line="ill", condition="geometry_missing"}', values: 1x40}
    promql_expr_test:
      - expr: count by (line) (ALERTS{alertname="EdgedGeometryMissing", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{line="ill"}', value: 1}]
  - interval: 30s
    input_series:
      - {series: 'edged_condition{line="well", condition="storage"}', values: 0x40}
      - {series: 'edged_condition{line="ill", condition="storage"}', values: 1x40}
    promql_expr_test:
      - expr: count by (line) (ALERTS{alertname="EdgedStorage", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{line="ill"}', value: 1}]
  - interval: 30s
    input_series:
      - {series: 'edged_condition{line="well", condition="camera_moved"}', values: 0x40}
      - {series: 'edged_condition{line="ill", condition="camera_moved"}', values: 1x40}
    promql_expr_test:
      - expr: count by (line) (ALERTS{alertname="EdgedSetupChanged", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{line="ill"}', value: 1}]
  - interval: 30s
    input_series:
      - {series: 'edged_condition{line="well", condition="recipe_unknown"}', values: 0x40}
      - {series: 'edged_condition{line="ill", condition="recipe_unknown"}', values: 1x40}
    promql_expr_test:
      - expr: count by (line) (ALERTS{alertname="EdgedRecipeUnknown", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{line="ill"}', value: 1}]
  - interval: 30s
    input_series:
      - {series: 'edged_condition{line="well", condition="records_lost"}', values: 0x40}
      - {series: 'edged_condition{line="ill", condition="records_lost"}', values: 1x40}
    promql_expr_test:
      - expr: count by (line) (ALERTS{alertname="EdgedRecordsLost", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{line="ill"}', value: 1}]
  - interval: 30s
    input_series:
      - {series: 'edged_condition{line="well", condition="pictures_dropped"}', values: 0x40}
      - {series: 'edged_condition{line="ill", condition="pictures_dropped"}', values: 1x40}
    promql_expr_test:
      - expr: count by (line) (ALERTS{alertname="EdgedPicturesDropped", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{line="ill"}', value: 1}]
  - interval: 30s
    input_series:
      - {series: 'edged_condition{line="well", condition="parts_touch"}', values: 0x40}
      - {series: 'edged_condition{line="ill", condition="parts_touch"}', values: 1x40}
    promql_expr_test:
      - expr: count by (line) (ALERTS{alertname="EdgedPartsTouch", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{line="ill"}', value: 1}]
