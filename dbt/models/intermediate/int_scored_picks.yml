models:
  - name: int_scored_picks
    description: One scored-choice trial with its picks.
    columns:
      - {name: study, description: "{{ doc('study') }}"}
      - {name: model, description: "{{ doc('model') }}"}
      - {name: paradigm, description: "{{ doc('paradigm') }}"}
      - {name: condition, description: "{{ doc('condition') }}"}
      - {name: trial_id, description: "{{ doc('trial_id') }}"}
      - {name: run, description: "{{ doc('run') }}"}
      - {name: candidate_group, description: "{{ doc('candidate_group') }}"}
      - {name: is_retest, description: "{{ doc('is_retest') }}"}
      - {name: cue, description: "{{ doc('cue') }}"}
      - {name: item, description: "{{ doc('asked_item') }}"}
      - {name: option_names, description: "{{ doc('option_names') }}"}
      - {name: n_asked, description: "{{ doc('n_asked') }}"}
      - {name: n_candidates, description: "{{ doc('n_candidates') }}"}
      - {name: picks, description: "The candidates whose log-probability is highest once each word's mean over cues is taken off."}

unit_tests:
  - name: a_word_that_is_likely_after_every_cue_is_not_picked
    model: int_scored_picks
    given:
      - input: ref('stg_offers')
        format: sql
        rows: select 's' as study, 'm' as model, 'c' as condition, 'dog' as cue, ['the', 'cat'] as candidates, 1 as n_asked
      - input: source('raw', 'log_probabilities')
        rows:
          - {study: s, model: m, condition: c, cue: dog, word: the, log_probability: -1}
          - {study: s, model: m, condition: c, cue: sea, word: the, log_probability: -1}
          - {study: s, model: m, condition: c, cue: dog, word: cat, log_probability: -4}
          - {study: s, model: m, condition: c, cue: sea, word: cat, log_probability: -9}
    expect:
      rows:
        - {cue: dog, picks: "[cat]"}
