models:
  - name: int_single_answers
    description: A rating, an odd one out or a text's option, under the reading that counts.
    columns:
      - {name: study, description: "{{ doc('study') }}"}
      - {name: model, description: "{{ doc('model') }}"}
      - {name: paradigm, description: "{{ doc('paradigm') }}"}
      - {name: condition, description: "{{ doc('condition') }}"}
      - {name: trial_id, description: "{{ doc('trial_id') }}"}
      - {name: run, description: "{{ doc('run') }}"}
      - {name: cue, description: "{{ doc('cue') }}"}
      - {name: item, description: "{{ doc('asked_item') }}"}
      - {name: option_names, description: "{{ doc('option_names') }}"}
      - {name: candidates, description: "{{ doc('candidates') }}"}
      - {name: response, description: "Null if the answer is not usable."}
      - {name: strict_response, description: "The same under the strict reading."}
