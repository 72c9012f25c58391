models:
  - name: repairs
    description: A repair rule or a reason for rejection, under one reading.
    columns:
      - {name: study, description: "{{ doc('study') }}"}
      - {name: model, description: "{{ doc('model') }}"}
      - {name: paradigm, description: "{{ doc('paradigm') }}"}
      - {name: condition, description: "{{ doc('condition') }}"}
      - {name: reading, description: "{{ doc('reading') }}"}
      - {name: outcome, description: "`repaired` or `rejected`."}
      - {name: rule, description: "The `repair` or `reject_reason` of `responses`."}
      - {name: n, description: "The words that it applied to."}
      - {name: trial_id, description: "One trial where it did."}
      - {name: example, description: "That trial's answer."}
