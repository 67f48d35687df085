groups:
  - name: edged
    rules:
      - alert: EdgedDown
        expr: up{job="edged"} == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.line }}: the daemon does not answer"
          action: >-
            Parts are not being inspected. Hold the line, then read `journalctl -u edged` on the
            line PC.

      - alert: EdgedCameraDown
        expr: edged_camera_up == 0
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.line }}/{{ $labels.station }}: the camera is down"
          action: >-
            Check the camera's power and cable. The station's `camera_lost` alarm gives the cause,
            and it reconnects by itself.

      - alert: EdgedModelStuck
        expr: edged_condition{condition="model_stuck"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.line }}/{{ $labels.station }}: the station makes no progress"
          action: >-
            The daemon replaces the model's worker, or else systemd's watchdog restarts the daemon.
            If it happens again, check the PC's memory and load.

      - alert: EdgedRecipeUnknown
        expr: edged_condition{condition="recipe_unknown"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.line }}/{{ $labels.station }}: the station does not know which product is running"
          action: Change over to the product that is on the line. Until then no part is inspected.

      - alert: EdgedNotInspected
        expr: >-
          sum by (line, station) (rate(edged_verdicts_total{verdict="not_inspected"}[5m])) / sum by
          (line, station) (rate(edged_verdicts_total[5m])) > 0.02
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.line }}/{{ $labels.station }}: over 2% of parts are not inspected"
          action: Read the `reason` of recent rejects on the live page, and sort those parts by hand.

      - alert: EdgedLatencyNearDeadline
        expr: >-
          sum by (line, station) (rate(edged_near_deadline_total[5m])) / sum by (line, station)
          (rate(edged_verdicts_total[5m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.line }}/{{ $labels.station }}: over 1% of verdicts take over 80% of the deadline"
          action: >-
            Look at time by stage. Stop other load on the PC, raise `threads`, or lengthen
            `deadline_ms`.

      - alert: EdgedRejects
        expr: edged_condition{condition=~"reject_rate|reject_run"} == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.line }}/{{ $labels.station }}: unusually many parts fail"
          action: >-
            Look at the recent rejects. If they are good parts, check the recipe and the lighting;
            if not, check the process upstream.

      - alert: EdgedDrift
        expr: edged_condition{condition="drift"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.line }}/{{ $labels.station }}: scores of passed parts have drifted"
          action: >-
            Clean the lens, and check lighting and fixture. If the product itself has changed,
            capture new pictures and train again.

      - alert: EdgedSetupChanged
        expr: edged_condition{condition=~"camera_moved|light_changed"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.line }}/{{ $labels.station }}: the camera or the light has changed"
          action: >-
            The live page says by how much. Put the camera or the lamp back before the change grows,
            or capture new pictures and train again.

      - alert: EdgedImageUnhealthy
        expr: edged_condition{condition="image_unhealthy"} == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.line }}/{{ $labels.station }}: pictures are dark, glaring or blurred"
          action: Check the light, the lens cap and the focus.

      - alert: EdgedGeometryMissing
        expr: edged_condition{condition="geometry_missing"} == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.line }}/{{ $labels.station }}: frames come without geometry"
          action: Check the depth sensor. Until it is back, dents go unseen or parts go uninspected.

      - alert: EdgedBrokerDown
        expr: edged_mqtt_connected == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.line }}: no connection to the broker"
          action: >-
            Check the broker and the network. Verdicts wait in the outbox, but no gate that listens
            to MQTT is acting.

      - alert: EdgedBrokerRefuses
        expr: increase(edged_mqtt_refused_total[5m]) > 0 or max without (station, condition) (edged_condition{condition="mqtt_refused"}) == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.line }}: the broker refuses messages"
          action: >-
            Give the line's user read and write access to `edged/LINE/#` in the broker's ACL, and
            each daemon its own `line`.

      - alert: EdgedOutboxDropping
        expr: increase(edged_outbox_dropped_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.line }}: undelivered verdicts are being dropped"
          action: Bring the broker back, free disk space, or raise the limits under `[outbox]`.

      - alert: EdgedStorage
        expr: edged_condition{condition="storage"} == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.line }}/{{ $labels.station }}: the disk refuses writes"
          action: >-
            Free space under `state_dir`, and do not restart the daemon first: undelivered verdicts
            are only in its memory.

      - alert: EdgedRecordsLost
        expr: edged_condition{condition="records_lost"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.line }}/{{ $labels.station }}: some verdicts or records were lost"
          action: The live page says what was lost. Check the disk, and find the gap by `boot` and `seq`.

      - alert: EdgedPicturesDropped
        expr: edged_condition{condition="pictures_dropped"} == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.line }}/{{ $labels.station }}: the disk is too slow for the evidence"
          action: Raise `evidence.pass_every`, or put `state_dir` on a faster disk.

      - alert: EdgedPartsTouch
        expr: edged_condition{condition="parts_touch"} == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.line }}/{{ $labels.station }}: parts touch each other, and are not inspected"
          action: Space the parts on the belt, or trigger the camera from a sensor.
