models:
  - name: association_quality
    description: A model in free association, under one reading.
    columns:
      - {name: study, description: "{{ doc('study') }}"}
      - {name: model, description: "{{ doc('model') }}"}
      - {name: paradigm, description: "{{ doc('paradigm') }}"}
      - {name: condition, description: "{{ doc('condition') }}"}
      - {name: reading, description: "{{ doc('reading') }}"}
      - {name: is_counted, description: "{{ doc('is_counted') }}"}
      - {name: trials, description: "{{ doc('trials') }}"}
      - {name: cue_repeat_share, description: "The share of trials that name the cue."}
      - {name: distinct_words, description: "Distinct responses in all, repeated cues included."}
      - {name: mean_distinct_words_per_cue, description: "The same for one cue, on average."}
