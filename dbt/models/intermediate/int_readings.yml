models:
  - name: int_readings
    description: A study and a reading.
    columns:
      - {name: study, description: "{{ doc('study') }}"}
      - {name: reading, description: "{{ doc('reading') }}"}
      - {name: is_counted, description: "{{ doc('is_counted') }}"}
