models:
  - name: participant_trials
    description: An imported trial of a participant.
    columns:
      - {name: study, description: "{{ doc('study') }}"}
      - {name: model, description: "{{ doc('model') }}"}
      - {name: paradigm, description: "{{ doc('paradigm') }}"}
      - {name: condition, description: "{{ doc('condition') }}"}
      - {name: trial_id, description: "{{ doc('trial_id') }}"}
      - {name: run, description: "The participant's number."}
      - {name: participant, description: "The participant's id in the file."}
      - {name: details, description: "The file's other columns by name, as text. `details['rt']::double` would be a reaction time."}
